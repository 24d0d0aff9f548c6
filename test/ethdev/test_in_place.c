/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames that the outbox finishes in a link's memory equal those that it finishes in mbufs. */

#include "link/tx_packet.h"
#include "links.h"

enum {
	FENCE = 0xa5,
	STALE = 0x3c,
	PLACE = 70 * LINK_LINE,
};

static const struct {
	enum lane lane;
	uint32_t length;
} packets[] = {
	{LANE_LOCAL, 4096}, {LANE_WIRE, 4096}, {LANE_WIRE, 16},	 {LANE_LOCAL, 300},
	{LANE_WIRE, 0},	    {LANE_WIRE, 257},  {LANE_LOCAL, 16}, {LANE_WIRE, 4095},
	{LANE_LOCAL, 999},  {LANE_WIRE, 255},  {LANE_WIRE, 256}, {LANE_LOCAL, 4096},
};

struct trial {
	const char *address;
	unsigned int diverted;
	uint32_t shorter; /* Each long payload is so much shorter. */
	bool streaming, own_lines, vlan, gathered;
};

static uint8_t payload[2 * MAX_MTU];

static void fill_payload(unsigned int period)
{
	for (size_t i = 0; i < sizeof(payload); i++)
		payload[i] = i % period;
}

/* A gathered payload has a first piece of 70 bytes, if it is longer. */
static void open_payload(struct cursor *cursor, uint8_t *at, uint32_t length, bool gathered)
{
	cursor_init(cursor);
	cursor->at = gathered && length > 70 ? NULL : at;
	cursor->pieces[0] = (struct cursor_piece){{.at = at}, 70};
	cursor->pieces[1] = (struct cursor_piece){{.at = at + 100}, length - 70};
	cursor->next = cursor->pieces;
	cursor->end = cursor->pieces + 2;
}

static void build(struct outbox *out, const struct trial *trial)
{
	struct fer_path path = {.hop_limit = 64};
	struct prefix prefix;
	struct cursor cursor;

	fill_payload(251);
	assert_int_equal(fer_ip_parse(trial->address, &path.peer), 0);
	path.source = path.peer;
	prefix_init(&prefix, &(struct rte_ether_addr){{2}}, &path, trial->vlan ? 7 : 0, false);
	assert_true(outbox_open(out, LINK_BURST));
	for (uint32_t i = 0; i < RTE_DIM(packets); i++) {
		const uint32_t length =
			packets[i].length - (packets[i].length > 256 ? trial->shorter : 0);
		const struct tx_shape shape =
			tx_shape(&prefix, packets[i].lane, OP_SEND_ONLY, 0, 2, length);

		memset(outbox_frame(out), STALE, MAX_MTU);

		const struct tx_packet packet = tx_packet_begin(out, &shape, i);

		open_payload(&cursor, payload + i, length, trial->gathered);
		tx_packet_fill(out, &shape, &packet, &cursor, false);
	}
}

/* A frame that was streamed whole has zeros to the end of its last line. */
static void check_surroundings(const uint8_t *place, size_t length, bool padded)
{
	assert_int_equal(place[-1], FENCE);
	for (; padded && length % LINK_LINE; length++)
		assert_int_equal(place[length], 0);
	assert_int_equal(place[length], FENCE);
}

static void compare(struct rte_mempool *pool, const struct trial *trial)
{
	static _Alignas(LINK_LINE) uint8_t memory[RTE_DIM(packets)][PLACE];
	static struct outbox model, out;
	struct link_places places = {.own_lines = trial->own_lines};

	memset(memory, FENCE, sizeof(memory));
	for (size_t i = 0; i < RTE_DIM(packets); i++)
		places.at[i] = memory[i] + (trial->own_lines ? LINK_LINE : 1);
	model.pool = out.pool = pool;
	build(&model, trial);
	/* READs see memory in order only if no deferred byte is read before its turn. */
	fill_payload(241);
	outbox_finish(&model);
	build(&out, trial);
	outbox_divert(&out, &places, trial->diverted, trial->streaming);
	fill_payload(241);
	outbox_finish(&out);
	for (unsigned int lane = 0; lane < LANES; lane++) {
		for (unsigned int i = 0; i < model.count[lane]; i++) {
			const struct rte_mbuf *frame = model.frames[lane][i];
			const bool in_place = lane == LANE_WIRE && i < trial->diverted;

			assert_memory_equal(in_place
						    ? places.at[i]
						    : rte_pktmbuf_mtod(out.frames[lane][i], void *),
					    rte_pktmbuf_mtod(frame, void *), frame->data_len);
			if (in_place)
				check_surroundings(places.at[i], frame->data_len,
						   trial->streaming && trial->own_lines);
		}
	}
	outbox_fini(&model);
	outbox_fini(&out);
}

static void compare_every_way(struct rte_mempool *pool, unsigned int diverted, uint32_t shorter)
{
	for (int way = 0; way < 32; way++)
		compare(pool, &(struct trial){way & 1 ? "192.0.2.1" : "2001:db8::1", diverted,
					      shorter, way & 2, way & 4, way & 8, way & 16});
}

static void any_number_of_frames_of_any_length_may_be_diverted(void **state __rte_unused)
{
	struct end end = {0};

	assert_int_equal(fer_link_open_loopback(&end.link), 0);
	assert_int_equal(start_link(&end, 1), 0);
	for (unsigned int diverted = 0; diverted <= 7; diverted++)
		compare_every_way(end.link->pools[0], diverted, 0);
	for (uint32_t shorter = 1; shorter <= LINK_LINE; shorter++)
		compare_every_way(end.link->pools[0], 7, shorter);
	close_end(&end);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_number_of_frames_of_any_length_may_be_diverted)};

	start_eal();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
