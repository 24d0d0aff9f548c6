/* SPDX-License-Identifier: BSD-3-Clause */
/* Raw Ethernet QPs and indirection tables. */
#include "unit.h"

enum {
	EXPERIMENTAL = 0x88b5,
	WQS = 4
};

/* From Microsoft's "Verifying the RSS Hash Calculation", for the usual key. */
static const struct vector {
	const char *to, *from;
	uint16_t to_port, from_port;
	uint32_t of_addresses, with_ports;
} vectors[] = {
	{"161.142.100.80", "66.9.149.187", 1766, 2794, 0x323e8fc2, 0x51ccc178},
	{"65.69.140.83", "199.92.111.2", 4739, 14230, 0xd718262a, 0xc626b0ea},
	{"12.22.207.184", "24.19.198.95", 38024, 12898, 0xd2d0a5de, 0x5c2b394a},
	{"209.142.163.6", "38.27.205.30", 2217, 48228, 0x82989176, 0xafc7327f},
	{"202.188.127.2", "153.39.163.191", 1303, 44251, 0x5d1809c5, 0x10e828a2},
	{"3ffe:2501:200:3::1", "3ffe:2501:200:1fff::7", 1766, 2794, 0x2cc18cd5, 0x40207d3d},
	{"ff02::1", "3ffe:501:8::260:97ff:fe40:efab", 4739, 14230, 0x0f0c461c, 0xdde51bbf},
	{"fe80::200:f8ff:fe21:67cf", "3ffe:1900:4545:3:200:f8ff:fe21:67cf", 38024, 44251,
	 0x4b61e985, 0x02d1feef},
};

static uint8_t frame[FRAME_MAX];
static struct fer_cq *cqs[WQS];
static struct fer_wq *wqs[WQS];

static void make_frame(uint16_t type)
{
	memcpy(frame, a.mem, sizeof(frame));
	sim_mac(b.node, frame);
	sim_mac(a.node, frame + 6);
	frame[12] = type >> 8;
	frame[13] = type;
}

static size_t make_ip_frame(const struct vector *vector, uint8_t protocol, bool tagged)
{
	struct roce packet = forge(&b, SEND_ONLY, 20);

	OK(fer_ip_parse(vector->from, &packet.from));
	OK(fer_ip_parse(vector->to, &packet.to));
	packet.udp_port = vector->from_port;
	packet.tagged = tagged;

	const size_t size = roce_encode(&packet, frame);
	const bool ipv4 = fer_ip_is_v4(&packet.to);
	uint8_t *ip = frame + (tagged ? 18 : 14);

	ip[ipv4 ? 9 : 6] = protocol;
	ip[ipv4 ? 22 : 42] = vector->to_port >> 8;
	ip[ipv4 ? 23 : 43] = vector->to_port;
	roce_seal(frame, size);
	return size;
}

static void spread(uint32_t engines, const uint8_t *key)
{
	pair_reopen(engines, FER_DMA_KEY_DEVICE);
	for (size_t i = 0; i < WQS; i++) {
		b.engine = fer_dev_engine(b.dev, i % engines);
		cqs[i] = new_cq(&b, 16);
		wqs[i] = new_wq(new_pd(&b, FER_PD_PRIVILEGED), cqs[i]);
	}
	b.qp_opts.ind_table = new_table(&b, wqs, WQS, key);
	new_pair(FER_QP_RAW);
}

static void check_hash(size_t size, uint32_t hash)
{
	WQ_RECEIVE(wqs[hash % WQS], SGES({VA(b.mem), FRAME_MAX, 0}));
	inject_frame(&b, frame, size);

	const struct fer_wc wc = success(cqs[hash % WQS]);

	assert_int_equal(wc.hash, hash);
	assert_true(wc.length == size && wc.qpn == fer_qp_number(b.qp));
	check_bytes(b.mem, frame, size);
}

TEST(a_raw_qp_sends_and_receives_whole_frames)
{
	static const uint32_t sizes[] = {60, 1514, 4214};

	new_pair(FER_QP_RAW);
	make_frame(EXPERIMENTAL);

	const uint32_t key = fer_mr_lkey(new_region(a.pd, frame, sizeof(frame), 0));

	EACH(size, sizes) {
		RECEIVE(b.qp, SGES(AT(b, 0, 14), AT(b, 100, FRAME_MAX)));
		POST(a.qp, .op = FER_OP_SEND,
		     SGES({VA(frame), 9, key}, {VA(frame + 9), *size - 9, key}));
		success(a.cq);
		assert_int_equal(success(b.cq).length, *size);
		check_bytes(b.mem, frame, 14);
		check_bytes(b.mem + 100, frame + 14, *size - 14);
	}
	RECEIVE(b.qp, SGES(AT(b, 0, 60)));
	POST(a.qp, .op = FER_OP_SEND, .flags = FER_SEND_INLINE, SGES({VA(frame), 60, 0}));
	success(b.cq);
	check_bytes(b.mem, frame, 60);
}

TEST(a_raw_qp_refuses_what_is_no_frame_and_checks_keys)
{
	new_pair(FER_QP_RAW);
	REFUSED(fer_post_send(a.qp, &(struct fer_send_wr){SGES(AT(a, 0, 13))}, 1), EMSGSIZE, "");
	REFUSED(fer_post_send(a.qp, &(struct fer_send_wr){SGES(AT(a, 0, 4219))}, 1), EMSGSIZE, "");
	POST(a.qp, .op = FER_OP_SEND, SGES(AT(a, MEMORY - 59, 60)));
	completion(a.cq, FER_STATUS_LOCAL_PROTECTION_ERROR);
	assert_int_equal(counted(&a, FER_COUNTER_TX_FRAMES), 0);

	make_frame(EXPERIMENTAL);
	inject_frame(&b, frame, 60);
	assert_int_equal(counted(&b, FER_COUNTER_DROP_NO_RECEIVE), 1);
	RECEIVE(b.qp, SGES(AT(b, 0, 59)));
	inject_frame(&b, frame, 60);
	assert_int_equal(counted(&b, FER_COUNTER_RECV_TOO_SHORT), 1);
	assert_int_equal(qp_info(b.qp).state, FER_QP_RTS);
}

TEST(a_raw_qp_sees_nothing_that_the_stack_uses)
{
	b.qp_opts.type = FER_QP_RAW;
	b.cq = new_cq(&b, 4);
	RECEIVE(new_qp(&b), SGES(AT(b, 0, FRAME_MAX)));
	POST(a.qp, .op = FER_OP_WRITE);
	success(a.cq);
	no_completion(b.cq);
}

TEST(frames_go_to_the_qp_for_their_type_or_else_to_the_one_for_the_rest)
{
	struct fer_qp *twin;

	new_pair(FER_QP_RAW);
	b.qp_opts.ethertype = EXPERIMENTAL;

	struct fer_qp *const takers[] = {new_qp(&b), b.qp};

	REFUSED(fer_qp_create(b.pd, &b.qp_opts, &twin), EADDRINUSE, "raw");
	for (size_t i = 0; i < 2; i++)
		RECEIVE(takers[i], SGES({0, 100, b.dump_key}));
	for (size_t i = 0; i < 2; i++) {
		make_frame(EXPERIMENTAL + i);
		inject_frame(&b, frame, 60);
		assert_int_equal(success(b.cq).qpn, fer_qp_number(takers[i]));
		OK(destroy(takers[i]));
	}
	inject_frame(&b, frame, 60);
	assert_int_equal(counted(&b, FER_COUNTER_DROP_NOT_OURS), 1);
}

TEST(a_table_spreads_frames_by_toeplitz_hash_over_any_engines)
{
	for (uint32_t engines = 1; engines <= 2; engines++) {
		spread(engines, NULL);
		EACH(vector, vectors) {
			check_hash(make_ip_frame(vector, 6, false), vector->with_ports);
			check_hash(make_ip_frame(vector, 17, true), vector->with_ports);
			check_hash(make_ip_frame(vector, 47, false), vector->of_addresses);
		}
	}
}

TEST(fragments_hash_by_address_and_other_frames_to_zero)
{
	spread(1, NULL);

	const size_t size = make_ip_frame(&vectors[0], 17, false);

	frame[14 + 6] = 0x20;
	roce_seal(frame, size);
	check_hash(size, vectors[0].of_addresses);
	make_ip_frame(&vectors[0], 17, false);
	check_hash(14 + 22, vectors[0].of_addresses);
	check_hash(14 + 19, 0);
	make_ip_frame(&vectors[5], 17, false);
	check_hash(14 + 39, 0);
	make_frame(EXPERIMENTAL);
	check_hash(60, 0);
}

/* With only the key's 32nd bit set, the hash is the source address with its bits reversed. */
TEST(a_table_may_have_its_own_hash_key)
{
	const uint8_t key[FER_HASH_KEY_SIZE] = {[3] = 1};

	spread(1, key);
	check_hash(make_ip_frame(&vectors[0], 6, false), 0xdda99042);
}

TEST(a_table_holds_its_wqs_and_its_qp_holds_it)
{
	struct fer_ind_table *table;
	struct fer_qp *qp;

	spread(1, NULL);
	REFUSED(fer_ind_table_create(b.dev, wqs, 3, NULL, &table), EINVAL, "power of two");
	REFUSED(fer_ind_table_create(a.dev, wqs, 2, NULL, &table), EXDEV, "device");
	REFUSED(fer_ind_table_create(b.dev, &(struct fer_wq *){new_wq(b.pd, NULL)}, 1, NULL,
				     &table),
		EINVAL, "CQ");
	b.qp_opts.type = FER_QP_UD;
	REFUSED(fer_qp_create(b.pd, &b.qp_opts, &qp), EINVAL, "raw");
	assert_int_equal(destroy(b.qp_opts.ind_table), -EBUSY);
	OK(destroy(b.qp));
	assert_int_equal(destroy(wqs[3]), -EBUSY);
	OK(destroy(b.qp_opts.ind_table));
	OK(destroy(wqs[3]));
}

TEST(destroying_the_qp_discards_its_completions_on_every_engine)
{
	spread(2, NULL);
	EACH(wq, wqs)
		WQ_RECEIVE(*wq, SGES({0, FRAME_MAX, b.dump_key}));
	EACH(vector, vectors)
		inject_frame(&b, frame, make_ip_frame(vector, 6, false));
	assert_int_equal(wq_info(wqs[3]).posted, 0);
	OK(destroy(b.qp));
	EACH(cq, cqs)
		no_completion(*cq);
}

TEST(a_bad_receive_ends_a_raw_qp_unless_it_is_on_one_wq_of_a_table)
{
	spread(2, NULL);
	WQ_RECEIVE(wqs[0], SGES({VA(b.mem), 60, FER_KEY_INVALID}));
	make_frame(EXPERIMENTAL);
	inject_frame(&b, frame, 60);
	completion(cqs[0], FER_STATUS_LOCAL_PROTECTION_ERROR);
	assert_int_equal(counted(&b, FER_COUNTER_KEY_UNKNOWN), 1);
	check_hash(60, 0);
	assert_int_equal(counted(&b, FER_COUNTER_RX_PACKETS), 1);

	pair_reopen(1, FER_DMA_KEY_DEVICE);
	new_pair(FER_QP_RAW);
	RECEIVE(b.qp, SGES({VA(b.mem), 60, FER_KEY_INVALID}));
	inject_frame(&b, frame, 60);
	check_failed(&b, FER_COUNTER_KEY_UNKNOWN);
}
