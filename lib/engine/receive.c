/* SPDX-License-Identifier: BSD-3-Clause */
/* Sorting a burst of frames: to a QP, the CM, the neighbour code, a raw QP or another engine. */
#include "engine/engine.h"
#include "transport/datagram.h"
#include "wire/crc.h"

/* Packets are checked and then placed this many bytes at a time, while they are in the L1 cache. */
enum {
	BATCH_BYTES = 28 << 10
};

/* Fewer QPs than this stay in the cache unaided. */
enum {
	MANY_QPS = 32
};

struct burst {
	struct fer_engine *engine;
	bool handed;
	uint64_t recipients; /* Engines that were handed frames. */
	unsigned int trains; /* That await their ICRC check, with `packets` in all. */
	unsigned int packets;
	struct train train[LINK_BURST];
	struct rte_mbuf **first_slot[LINK_BURST];
	const uint8_t *ip[LINK_BURST];
	uint16_t covered[LINK_BURST];
};

static inline void count(const struct burst *burst, enum fer_counter counter)
{
	burst->engine->transport.ctx.counters[counter]++;
}

/* Clears the frame's slot if it is taken. */
static void hand_over(struct burst *burst, struct rte_mbuf **slot, unsigned int index)
{
	if (!handoff_put(&burst->engine->shared->engines[index]->inbox, burst->engine->index,
			 *slot)) {
		count(burst, FER_COUNTER_DROP_HANDOFF);
		return;
	}
	count(burst, FER_COUNTER_HANDOFFS);
	burst->recipients |= UINT64_C(1) << index;
	*slot = NULL;
}

static struct fer_qp *find_raw_qp(const struct dev_shared *shared, const uint8_t *frame,
				  uint32_t length)
{
	struct fer_qp *fallback = NULL;
	uint32_t offset;
	uint16_t vlan;
	const uint16_t type = frame_type(frame, length, &offset, &vlan);

	for (unsigned int i = 0; i < shared->num_raw_qps; i++) {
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

	if (length < ETH_SIZE) {
		count(burst, FER_COUNTER_DROP_MALFORMED);
		return;
	}
	if (net_wants(frame, length)) {
		if (engine->index == 0 && net_receive(engine->shared->net, frame, length))
			return;
		if (engine->index != 0 && !burst->handed) {
			hand_over(burst, slot, 0);
			return;
		}
	}

	struct fer_qp *qp = find_raw_qp(engine->shared, frame, length);
	struct fer_wq *wq = qp ? raw_steer(qp, frame, length, &hash) : NULL;

	if (!wq)
		count(burst, FER_COUNTER_DROP_NOT_OURS);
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

/* A packet for anything but a connected QP, which checks both addresses itself. */
static __rte_noinline void deliver_unconnected(struct burst *burst, struct fer_qp *qp,
					       const struct packet *packet, struct rte_mbuf **slot)
{
	if (!addressed_to_us(burst, packet))
		receive_other(burst, slot);
	else if (qp && qp->type == FER_QP_UD)
		transport_receive(qp, &(struct train){*packet, &packet->ip, 1});
	else if (packet_qpn(packet) != CM_QPN)
		count(burst, FER_COUNTER_DROP_UNKNOWN_QP);
	else if (packet_opcode(packet) != (OP_UD | OP_SEND_ONLY))
		count(burst, FER_COUNTER_DROP_OPCODE);
	else
		cm_receive(burst->engine->shared->cm, packet,
			   rte_pktmbuf_mtod(*slot, const uint8_t *));
}

static inline void deliver_train(struct burst *burst, const struct train *train,
				 struct rte_mbuf **slots)
{
	struct fer_qp *qp = transport_find(&burst->engine->transport, packet_qpn(&train->first));

	if (likely(qp && qp->type <= FER_QP_UC)) {
		transport_receive(qp, train);
		return;
	}
	for (unsigned int i = 0; i < train->count; i++) {
		const struct packet packet = train_packet(train, i);

		deliver_unconnected(burst, qp, &packet, &slots[i]);
	}
}

static __rte_noinline void deliver_damaged(struct burst *burst, const struct train *train,
					   struct rte_mbuf **slots, const uint32_t *crc)
{
	for (unsigned int i = 0; i < train->count; i++) {
		const struct train single = {train_packet(train, i), &train->ips[i], 1};

		if (crc[i] == packet_icrc(&single.first))
			deliver_train(burst, &single, &slots[i]);
		else
			count(burst, FER_COUNTER_DROP_ICRC);
	}
}

/* The QPs load while the CRCs are computed. */
static void prefetch_qps(const struct burst *burst, const struct transport *transport)
{
	for (unsigned int t = 0; t < burst->trains; t++) {
		const struct fer_qp *qp =
			id_table_peek(&transport->qps, packet_qpn(&burst->train[t].first));

		if (qp)
			qp_prefetch(qp);
	}
}

static void deliver(struct burst *burst)
{
	const struct transport *transport = &burst->engine->transport;
	uint32_t crcs[LINK_BURST];
	const uint32_t *crc = crcs;

	if (transport->qps.count > MANY_QPS)
		prefetch_qps(burst, transport);
	icrc_compute_burst(burst->ip, burst->covered, crcs, burst->packets);
	for (unsigned int t = 0; t < burst->trains; crc += burst->train[t++].count) {
		const struct train *train = &burst->train[t];
		uint32_t damage = 0;

		for (unsigned int i = 0; i < train->count; i++)
			damage |= crc[i] ^ get_le32(train->ips[i] + train->first.covered);
		if (likely(!damage))
			deliver_train(burst, train, burst->first_slot[t]);
		else
			deliver_damaged(burst, train, burst->first_slot[t], crc);
	}
	burst->trains = burst->packets = 0;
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
		count(burst, counters[result]);
}

static __rte_noinline void receive_for_another(struct burst *burst, struct rte_mbuf **slot,
					       const struct packet *packet, unsigned int owner)
{
	if (!addressed_to_us(burst, packet))
		receive_other(burst, slot);
	else if (owner >= burst->engine->shared->num_engines)
		count(burst, FER_COUNTER_DROP_UNKNOWN_QP);
	else
		hand_over(burst, slot, owner);
}

/* Returns how many frames are still ours, moved to the front. */
static unsigned int finish_handoffs(const struct burst *burst, struct rte_mbuf **frames,
				    unsigned int total)
{
	unsigned int kept = 0;

	for (uint64_t rest = burst->recipients; rest; rest &= rest - 1) {
		struct fer_engine *other = burst->engine->shared->engines[__builtin_ctzll(rest)];

		handoff_send(&other->inbox, burst->engine->index);
		doorbell_wake(&other->transport.doorbell);
	}
	for (unsigned int i = 0; i < total; i++)
		if (frames[i])
			frames[kept++] = frames[i];
	return kept;
}

/* Returns whether the frame is a packet for this engine. If not, it has been dealt with. */
static __rte_always_inline bool admit(struct burst *burst, struct rte_mbuf **slot,
				      struct packet *packet)
{
	const struct rte_mbuf *mbuf = *slot;
	const bool ip_checked =
		(mbuf->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_GOOD;
	const enum parse_result result =
		unlikely(mbuf->nb_segs != 1)
			? PARSE_MALFORMED
			: packet_parse(packet, rte_pktmbuf_mtod(mbuf, const uint8_t *),
				       mbuf->data_len, ip_checked);

	if (unlikely(result != PARSE_OK)) {
		receive_unparsed(burst, slot, result);
		return false;
	}

	const unsigned int owner = packet_qpn(packet) >> burst->engine->shared->qpn_shift;

	if (unlikely(owner != burst->engine->index))
		receive_for_another(burst, slot, packet, owner);
	return owner == burst->engine->index;
}

/* Makes a train of the packet just admitted and of up to `max - 1` like it that follow. */
static __rte_always_inline unsigned int form_train(struct burst *burst, struct rte_mbuf **slots,
						   unsigned int max)
{
	struct train *train = &burst->train[burst->trains];
	const uint8_t **ips = &burst->ip[burst->packets];
	uint16_t *covered = &burst->covered[burst->packets];
	const uint8_t *model = rte_pktmbuf_mtod(slots[0], const uint8_t *);
	const size_t ip_offset = train->first.ip - model, psn_offset = train->first.bth + 8 - model;
	const uint16_t length = slots[0]->data_len;
	unsigned int n = 1;

	ips[0] = train->first.ip;
	covered[0] = train->first.covered;
	for (; n < max; n++) {
		const uint8_t *frame = rte_pktmbuf_mtod(slots[n], const uint8_t *);

		if (slots[n]->data_len != length || slots[n]->nb_segs != 1 ||
		    !frames_alike(model, frame, psn_offset))
			break;
		ips[n] = frame + ip_offset;
		covered[n] = covered[0];
	}
	train->ips = ips;
	train->count = n;
	burst->first_slot[burst->trains++] = slots;
	burst->packets += n;
	return n;
}

void engine_receive(struct fer_engine *engine, struct rte_mbuf **frames, unsigned int total,
		    bool handed)
{
	struct burst burst;
	uint32_t bytes = 0;

	burst.engine = engine;
	burst.handed = handed;
	burst.recipients = burst.trains = burst.packets = 0;
	for (unsigned int i = 0, taken; i < total; i += taken) {
		struct packet *packet = &burst.train[burst.trains].first;
		unsigned int max = total - i;

		taken = 1;
		if (!admit(&burst, &frames[i], packet))
			continue;
		if (bytes + max * packet->covered > BATCH_BYTES)
			max = RTE_MIN(max, (BATCH_BYTES - bytes) / packet->covered + 1);
		taken = form_train(&burst, &frames[i], max);
		bytes += taken * packet->covered;
		if (bytes >= BATCH_BYTES) {
			deliver(&burst);
			bytes = 0;
		}
	}
	if (burst.trains)
		deliver(&burst);
	if (unlikely(burst.recipients))
		total = finish_handoffs(&burst, frames, total);
	outbox_recycle(&engine->transport.ctx.out, frames, total);
}
