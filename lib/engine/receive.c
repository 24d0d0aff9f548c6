/* SPDX-License-Identifier: BSD-3-Clause */
/* Sorting a burst of frames: to a QP, the CM, the neighbour code, the kernel or another engine. */
#include "engine/kernel_path.h"
#include "link/flow_table.h"
#include "transport/dispatch.h"
#include "transport/raw.h"
#include "wire/crc.h"

/* Packets are checked and then placed this many bytes at a time, while they are in the L1 cache. */
enum {
	BATCH_BYTES = 8 << 10
};

struct arrival {
	struct train train;
	struct fer_qp *qp; /* The only one that can have its QP number, or NULL. */
	struct rte_mbuf **slots;
};

/* The stages: parse every frame and prefetch its QP; then, by batches, check ICRCs and execute. */
struct burst {
	struct fer_engine *engine;
	bool handed;
	unsigned int others; /* Frames that are not RoCE for us. */
	unsigned int flood;  /* Frames that cost no more than a copy for the kernel. */
	struct rte_mbuf **frames;
	uint64_t recipients;		  /* Engines that get frames. */
	uint64_t frames_for[MAX_ENGINES]; /* A bit for each of `frames`; only for recipients. */
	struct arrival arrivals[LINK_BURST];
	const uint8_t *ip[LINK_BURST];
	uint16_t covered[LINK_BURST];
};

static inline void drop(struct burst *burst, enum fer_counter counter)
{
	burst->flood++;
	ctx_count(&burst->engine->transport.ctx, counter);
}

_Static_assert(LINK_BURST <= 64, "a burst's frames have a bit each");

/* The frame goes when the burst is done. */
static void hand_over(struct burst *burst, struct rte_mbuf **slot, unsigned int index)
{
	if (!(burst->recipients >> index & 1))
		burst->frames_for[index] = 0;
	burst->recipients |= UINT64_C(1) << index;
	burst->frames_for[index] |= UINT64_C(1) << (slot - burst->frames);
}

static struct fer_qp *find_raw_qp(const struct dev_shared *shared, const uint8_t *frame,
				  uint32_t length)
{
	struct fer_qp *fallback = NULL;
	uint32_t offset;
	uint16_t vlan;
	const uint16_t type = frame_type(frame, length, &offset, &vlan);

	for (unsigned int i = 0, total = shared->num_raw_qps; i < total; i++) {
		struct fer_qp *qp = shared->raw_qps[i];

		if (qp_can_receive(qp) && qp->ethertype == type)
			return qp;
		if (qp_can_receive(qp) && qp->ethertype == 0)
			fallback = qp;
	}
	return fallback;
}

/* A frame that is not RoCE, or not for one of our addresses. */
static __rte_noinline void receive_other(struct burst *burst, struct rte_mbuf **slot)
{
	struct fer_engine *engine = burst->engine;
	const uint8_t *frame = rte_pktmbuf_mtod(*slot, const uint8_t *);
	const uint32_t length = (*slot)->data_len;
	uint32_t hash;

	burst->others++;
	if (length < ETH_SIZE) {
		drop(burst, FER_COUNTER_DROP_MALFORMED);
		return;
	}

	const bool wanted = net_wants(engine->shared->net, frame, length);

	if (wanted) {
		if (engine->index == 0 && net_receive(engine->shared->net, frame, length)) {
			burst->flood++;
			return;
		}
		if (engine->index != 0 && !burst->handed) {
			hand_over(burst, slot, 0);
			return;
		}
	}

	/* The frame may come by again, on the engine of a raw QP's queue. */
	if (engine->shared->kernel && (wanted ? engine->index == 0 : !burst->handed))
		kernel_path_deliver(engine, frame, length);

	struct fer_qp *qp = find_raw_qp(engine->shared, frame, length);
	struct fer_wq *wq = qp ? raw_steer(qp, frame, length, &hash) : NULL;

	if (!wq && !engine->shared->kernel)
		drop(burst, FER_COUNTER_DROP_NOT_OURS);
	else if (!wq)
		burst->flood++;
	else if (wq->engine != engine)
		hand_over(burst, slot, wq->engine->index);
	else
		raw_receive(qp, &engine->transport.ctx, wq, frame, length, hash);
}

static bool addressed_to_us(const struct burst *burst, const struct packet *packet)
{
	const struct fer_ip destination = packet_destination(packet);

	/* An IPv6 header can spell an IPv4 address of ours, in its mapped form. */
	return fer_ip_is_v4(&destination) == packet_is_ipv4(packet) &&
	       net_is_local(burst->engine->shared->net, &destination, packet->vlan);
}

/* QP 1 is engine 0's, which passes an offer on to its QP's engine. Returns whether it is one. */
static bool receive_offer(struct burst *burst, const struct packet *packet, struct rte_mbuf **slot)
{
	struct fer_engine *engine = burst->engine;
	struct offer offer;

	if (!offer_read(&offer, packet))
		return false;

	const unsigned int owner = offer.receiver_qpn >> engine->shared->qpn_shift;

	if (owner != engine->index && owner < engine->shared->num_engines)
		hand_over(burst, slot, owner);
	else
		agreement_receive(&engine->transport, &offer, packet);
	return true;
}

/* For a packet that no connected QP has. Returns whether it is for this UD QP, or deals with it. */
static __rte_noinline bool admit_datagram(struct burst *burst, const struct fer_qp *qp,
					  const struct packet *packet, struct rte_mbuf **slot)
{
	if (!addressed_to_us(burst, packet))
		receive_other(burst, slot);
	else if (qp && qp->qpn == packet_qpn(packet) && qp->type == FER_QP_UD)
		return true;
	else if (packet_qpn(packet) != CM_QPN)
		drop(burst, FER_COUNTER_DROP_UNKNOWN_QP);
	else if (packet_opcode(packet) != (OP_UD | OP_SEND_ONLY))
		drop(burst, FER_COUNTER_DROP_OPCODE);
	else if (!receive_offer(burst, packet, slot))
		cm_receive(burst->engine->shared->cm, packet,
			   rte_pktmbuf_mtod(*slot, const uint8_t *));
	return false;
}

static __rte_always_inline void deliver_train(struct burst *burst, struct arrival *arrival)
{
	struct train *train = &arrival->train;
	struct fer_qp *qp = arrival->qp;

	/* A connected QP checks both addresses itself. */
	if (unlikely(!qp || qp->qpn != packet_qpn(&train->first) || !is_connected_type(qp->type)))
		while (!admit_datagram(burst, qp, &train->first, arrival->slots++))
			if (!train_skip(train, 1))
				return;
	transport_receive(qp, train);
}

static __rte_noinline void deliver_damaged(struct burst *burst, const struct arrival *arrival,
					   const uint32_t *crc)
{
	const struct train *train = &arrival->train;

	for (unsigned int i = 0; i < train->count; i++) {
		struct arrival single = {
			{train->first, &train->ips[i], 1}, arrival->qp, &arrival->slots[i]};

		train_seek(train, i, &single.train.first);
		if (crc[i] == packet_icrc(&single.train.first))
			deliver_train(burst, &single);
		else
			drop(burst, FER_COUNTER_DROP_ICRC);
	}
}

/* Checks and executes the trains from `arrival` up to `end`. */
static void deliver_batch(struct burst *burst, struct arrival *arrival, const struct arrival *end)
{
	const uint8_t *const *ips = arrival->train.ips;
	uint32_t crcs[LINK_BURST];

	icrc_compute_burst(ips, &burst->covered[ips - burst->ip], crcs,
			   (unsigned int)(end[-1].train.ips + end[-1].train.count - ips));
	for (; arrival != end; arrival++) {
		const struct train *train = &arrival->train;
		const uint32_t *crc = &crcs[train->ips - ips];
		uint32_t damage = crc[0] ^ packet_icrc(&train->first);

		for (unsigned int i = 1; i < train->count; i++)
			damage |= crc[i] ^ get_le32(train->ips[i] + train->first.covered);
		if (likely(!damage))
			deliver_train(burst, arrival);
		else
			deliver_damaged(burst, arrival, crc);
	}
}

static bool checked_by_link(const struct burst *burst, const struct arrival *arrival)
{
	const struct train *train = &arrival->train;
	const struct rte_mbuf *model = arrival->slots[0];
	uint64_t flags = LINK_ICRC_GOOD;

	/* The link takes a frame's last bytes for its ICRC, which a trailer would belie. */
	if (!burst->engine->shared->link->checks_icrc ||
	    train->first.ip + train->first.covered + ICRC_SIZE !=
		    rte_pktmbuf_mtod_offset(model, const uint8_t *, model->data_len))
		return false;
	for (unsigned int i = 0; i < train->count; i++)
		flags &= arrival->slots[i]->ol_flags;
	return flags != 0;
}

static void deliver(struct burst *burst, const struct arrival *end)
{
	struct arrival *first = burst->arrivals;
	uint32_t bytes = 0;

	for (struct arrival *arrival = first; arrival != end;) {
		if (arrival->slots[0]->data_len >= LINK_LONG_FRAME &&
		    checked_by_link(burst, arrival)) {
			if (first != arrival)
				deliver_batch(burst, first, arrival);
			deliver_train(burst, arrival);
			first = ++arrival;
			bytes = 0;
			continue;
		}
		bytes += arrival->train.count * arrival->train.first.covered;
		if (++arrival == end || bytes >= BATCH_BYTES) {
			deliver_batch(burst, first, arrival);
			first = arrival;
			bytes = 0;
		}
	}
}

static __rte_noinline void receive_unparsed(struct burst *burst, struct rte_mbuf **slot,
					    enum parse_result result)
{
	static const uint8_t counters[] = {
		[PARSE_MALFORMED] = FER_COUNTER_DROP_MALFORMED,
		[PARSE_BAD_OPCODE] = FER_COUNTER_DROP_OPCODE,
		[PARSE_BAD_PKEY] = FER_COUNTER_DROP_PKEY,
	};

	if (result == PARSE_NOT_ROCE)
		receive_other(burst, slot);
	else
		drop(burst, counters[result]);
}

static __rte_noinline void receive_for_another(struct burst *burst, struct rte_mbuf **slot,
					       const struct packet *packet, unsigned int owner)
{
	if (!addressed_to_us(burst, packet))
		receive_other(burst, slot);
	else if (owner >= burst->engine->shared->num_engines)
		drop(burst, FER_COUNTER_DROP_UNKNOWN_QP);
	else if (burst->handed && packet_qpn(packet) == CM_QPN)
		receive_offer(burst, packet, slot); /* Engine 0 has checked its ICRC. */
	else
		hand_over(burst, slot, owner);
}

/* Clears the slots of the frames that the engine takes. */
static void send_handoffs(const struct burst *burst, unsigned int index)
{
	struct fer_engine *other = burst->engine->shared->engines[index];
	struct poll_ctx *ctx = &burst->engine->transport.ctx;
	uint64_t rest = burst->frames_for[index];
	struct rte_mbuf *frames[LINK_BURST];
	unsigned int total = 0;

	for (uint64_t bits = rest; bits; bits &= bits - 1)
		frames[total++] = burst->frames[__builtin_ctzll(bits)];

	const unsigned int taken = handoff_send(&other->inbox, burst->engine->index, frames, total);

	doorbell_wake(&other->transport.doorbell);
	ctx_add(ctx, FER_COUNTER_HANDOFFS, taken);
	ctx_add(ctx, FER_COUNTER_DROP_HANDOFF, total - taken);
	for (unsigned int i = 0; i < taken; i++, rest &= rest - 1)
		burst->frames[__builtin_ctzll(rest)] = NULL;
}

/* Returns how many frames are still ours, moved to the front. */
static __rte_noinline unsigned int finish_handoffs(const struct burst *burst, unsigned int total)
{
	unsigned int kept = 0;

	for (uint64_t rest = burst->recipients; rest; rest &= rest - 1)
		send_handoffs(burst, __builtin_ctzll(rest));
	for (unsigned int i = 0; i < total; i++)
		if (burst->frames[i])
			burst->frames[kept++] = burst->frames[i];
	return kept;
}

/* Notes the IP headers of up to `max` frames that are like `model`. Returns how many. */
static __rte_always_inline size_t find_alike(const struct rte_mbuf *model, size_t ip, bool ipv4,
					     struct rte_mbuf *const *slots, size_t max,
					     const uint8_t **__restrict ips)
{
	const uint8_t *headers = rte_pktmbuf_mtod(model, const uint8_t *);
	const uint16_t length = model->data_len;
	size_t n = 0;

	for (; n < max && slots[n]->data_len == length && slots[n]->nb_segs == 1; n++) {
		const uint8_t *frame = rte_pktmbuf_mtod(slots[n], const uint8_t *);

		if (!frame_joins_train(frame, headers, ip, ipv4))
			break;
		ips[n] = frame + ip;
	}
	return n;
}

/* Adds frames from `slots` to the train while they are alike, up to `max`. Returns how many. */
static __rte_noinline size_t extend_train(struct burst *burst, struct arrival *arrival,
					  struct rte_mbuf *const *slots, size_t max)
{
	struct train *train = &arrival->train;
	const struct rte_mbuf *model = arrival->slots[0];
	const size_t ip = train->first.ip - rte_pktmbuf_mtod(model, const uint8_t *);
	const size_t end = train->ips + train->count - burst->ip;
	const bool ipv4 = packet_is_ipv4(&train->first);

	if (slots != arrival->slots + train->count)
		return 0;
	/* A train is checked and placed in one batch. */
	if ((train->count + max) * model->data_len > BATCH_BYTES)
		max = RTE_MIN(max, BATCH_BYTES / model->data_len + 1U - train->count);

	const size_t n = likely(ipv4 && ip == ETH_SIZE)
				 ? find_alike(model, ETH_SIZE, true, slots, max, &burst->ip[end])
				 : find_alike(model, ip, ipv4, slots, max, &burst->ip[end]);

	for (size_t i = 0; i < n; i++)
		burst->covered[end + i] = train->first.covered;
	train->count += n;
	return n;
}

/* In two steps, since a frame is found through its mbuf. */
static __rte_always_inline void prefetch_later_frames(struct rte_mbuf *const *slot,
						      struct rte_mbuf *const *end)
{
	enum {
		AHEAD = 2
	};

	if (end - slot <= 2 * (ptrdiff_t)AHEAD)
		return;
	__builtin_prefetch(slot[2 * (size_t)AHEAD]);
	__builtin_prefetch(rte_pktmbuf_mtod_offset(slot[AHEAD], const uint8_t *, ETH_SIZE));
}

/* Returns the end of the arrivals. Frames that are not packets for this engine are dealt with. */
static struct arrival *parse(struct burst *burst, struct rte_mbuf **frames, unsigned int total)
{
	const struct fer_engine *engine = burst->engine;
	const uint32_t qpns = 1U << engine->shared->qpn_shift, first_qpn = engine->index * qpns;
	/* A table that is replaced lasts until this poll has ended. */
	const uintptr_t table = engine->transport.qps.slots;
	struct arrival *arrival = burst->arrivals;
	uint64_t previous = 0;
	size_t packets = 0;

	for (struct rte_mbuf **slot = frames, **const end = frames + total; slot != end; slot++) {
		prefetch_later_frames(slot, end);

		const struct rte_mbuf *mbuf = *slot;
		struct packet *packet = &arrival->train.first;
		const bool ip_checked = (mbuf->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) ==
					RTE_MBUF_F_RX_IP_CKSUM_GOOD;
		const enum parse_result result =
			unlikely(mbuf->nb_segs != 1)
				? PARSE_MALFORMED
				: packet_parse(packet, rte_pktmbuf_mtod(mbuf, const uint8_t *),
					       mbuf->data_len, ip_checked);

		if (unlikely(result != PARSE_OK)) {
			receive_unparsed(burst, slot, result);
			continue;
		}

		/* The opcode, the P_Key and the QP number. */
		const uint64_t kind = get_le64(packet->bth);
		const uint32_t qpn = packet_qpn(packet);

		if (unlikely(qpn - first_qpn >= qpns)) {
			receive_for_another(burst, slot, packet, qpn / qpns);
			continue;
		}
		if (kind == previous && packets) {
			const size_t joined = extend_train(burst, arrival - 1, slot, end - slot);

			if (joined) {
				packets += joined;
				slot += joined - 1;
				continue;
			}
		}
		previous = kind;
		arrival->qp = *id_table_slot(table, qpn);
		if (likely(arrival->qp))
			qp_prefetch(arrival->qp);
		arrival->slots = slot;
		arrival->train.ips = &burst->ip[packets];
		arrival->train.count = 1;
		burst->ip[packets] = packet->ip;
		burst->covered[packets++] = packet->covered;
		arrival++;
	}
	return arrival;
}

/* One handed frame in so many names its flow, so the busiest connections are steered first. */
static __rte_noinline void sample_flows(const struct burst *burst, const struct arrival *end)
{
	enum {
		FRAMES_PER_SAMPLE = 127
	};
	struct fer_engine *engine = burst->engine;

	for (const struct arrival *arrival = burst->arrivals; arrival != end; arrival++) {
		const struct packet *packet = &arrival->train.first;
		const struct rte_mbuf *mbuf = arrival->slots[0];
		const struct fer_qp *qp = arrival->qp;

		engine->handed_frames += arrival->train.count;
		if (engine->handed_frames < FRAMES_PER_SAMPLE || !qp ||
		    qp->qpn != packet_qpn(packet) || !is_connected_type(qp->type) ||
		    !qp_can_receive(qp) || !prefix_matches(&qp->route.prefix, packet))
			continue;

		const struct flow flow = flow_of(
			packet, mbuf->ol_flags & RTE_MBUF_F_RX_RSS_HASH ? mbuf->hash.rss : 0);

		flow_table_request(engine->shared->link->flows, (uint16_t)engine->index, &flow);
		engine->handed_frames = 0;
	}
}

unsigned int engine_receive(struct fer_engine *engine, struct rte_mbuf **frames, unsigned int total,
			    bool handed)
{
	struct burst burst;

	burst.engine = engine;
	burst.handed = handed;
	burst.others = burst.flood = 0;
	burst.frames = frames;
	burst.recipients = 0;

	const struct arrival *end = parse(&burst, frames, total);

	/* Other traffic obeys no CNP, and would take whatever the QPs gave up. */
	if (unlikely(RTE_MAX(burst.others, burst.flood) > total / 2))
		engine->transport.behind = false;
	if (unlikely(handed) && engine->has_queue && engine->shared->link->flows)
		sample_flows(&burst, end);
	deliver(&burst, end);
	if (unlikely(burst.recipients))
		total = finish_handoffs(&burst, total);
	outbox_recycle(&engine->transport.ctx.out, frames, total);
	return burst.flood;
}
