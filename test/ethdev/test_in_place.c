/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames that the outbox finishes in a link's memory equal those that it finishes in mbufs. */

#include "link/tx_packet.h"
#include "links.h"

enum {
	FENCE = 0xa5,
	PLACE = 4400,
};

static const struct {
	enum lane lane;
	uint32_t length;
} packets[] = {
	{LANE_LOCAL, 4096}, {LANE_WIRE, 4096}, {LANE_WIRE, 16},	 {LANE_LOCAL, 300},
	{LANE_WIRE, 0},	    {LANE_WIRE, 257},  {LANE_LOCAL, 16}, {LANE_WIRE, 4095},
	{LANE_LOCAL, 999},  {LANE_WIRE, 255},  {LANE_WIRE, 256}, {LANE_LOCAL, 4096},
};

static void build(struct outbox *out, const char *address)
{
	static uint8_t payload[2 * MAX_MTU];
	struct fer_path path = {.hop_limit = 64};
	struct prefix prefix;

	for (size_t i = 0; i < sizeof(payload); i++)
		payload[i] = i % 251;
	assert_int_equal(fer_ip_parse(address, &path.peer), 0);
	path.source = path.peer;
	prefix_init(&prefix, &(struct rte_ether_addr){{2}}, &path, 0, false);
	assert_true(outbox_open(out, LINK_BURST));
	for (uint32_t i = 0; i < RTE_DIM(packets); i++) {
		const struct tx_shape shape =
			tx_shape(&prefix, packets[i].lane, OP_SEND_ONLY, 0, 2, packets[i].length);
		const struct tx_packet packet = tx_packet_begin(out, &shape, i);

		tx_packet_fill(out, &shape, &packet, &(struct cursor){.at = payload + i}, false);
	}
}

static void compare(struct rte_mempool *pool, const char *address, unsigned int diverted,
		    bool streaming)
{
	static uint8_t memory[RTE_DIM(packets)][PLACE];
	static struct outbox model, out;
	uint8_t *places[RTE_DIM(packets)];

	memset(memory, FENCE, sizeof(memory));
	for (size_t i = 0; i < RTE_DIM(packets); i++)
		places[i] = memory[i] + 1;
	model.pool = out.pool = pool;
	build(&model, address);
	outbox_finish(&model);
	build(&out, address);
	outbox_divert(&out, places, diverted, streaming);
	outbox_finish(&out);
	for (unsigned int lane = 0; lane < LANES; lane++) {
		for (unsigned int i = 0; i < model.count[lane]; i++) {
			const struct rte_mbuf *frame = model.frames[lane][i];
			const bool in_place = lane == LANE_WIRE && i < diverted;

			assert_memory_equal(in_place
						    ? places[i]
						    : rte_pktmbuf_mtod(out.frames[lane][i], void *),
					    rte_pktmbuf_mtod(frame, void *), frame->data_len);
			assert_true(!in_place || (places[i][-1] == FENCE &&
						  places[i][frame->data_len] == FENCE));
		}
	}
	outbox_fini(&model);
	outbox_fini(&out);
}

static void any_number_of_frames_may_be_diverted(void **state __rte_unused)
{
	struct end end = {0};

	assert_int_equal(fer_link_open_loopback(&end.link), 0);
	assert_int_equal(start_link(&end, 1), 0);
	for (unsigned int diverted = 0; diverted <= 7; diverted++) {
		for (int streaming = 0; streaming <= 1; streaming++) {
			compare(end.link->pools[0], "192.0.2.1", diverted, streaming);
			compare(end.link->pools[0], "2001:db8::1", diverted, streaming);
		}
	}
	close_end(&end);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(any_number_of_frames_may_be_diverted)};

	start_eal();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
