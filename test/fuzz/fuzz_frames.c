/* SPDX-License-Identifier: BSD-3-Clause */
/* Frames into live QPs of every type. Memory outside the keys stays as it is, and all work ends. */
#include "harness.h"
#include "rig/holes.h"
#include "wire/headers.h"

enum {
	MTU = 256,
	GRANTED_FROM = 1024,
	GRANTED = 4096,
	BTH_OFFSET = 14 + 20 + 8,
	WIRE_BLOCK = 520,
	PAIRS = 6,
	SELECTIVE_PAIRS = 2, /* The first ones. */
	FIRST_PSN = PSN_SPACE - 3,
	MAX_WORDS = 16,
	QKEY = 0x01234567
};

static const enum fer_qp_type types[PAIRS] = {FER_QP_RC, FER_QP_RC, FER_QP_RC,
					      FER_QP_UC, FER_QP_UD, FER_QP_RAW};

/* A host as the script sees it: only the middle of its memory has keys. */
struct target {
	struct host *host;
	struct fer_mr *fast, *signed_key;
	struct iovec blocks[2];
	struct fer_signature signature;
	struct fer_mw *window;
	struct fer_ah *ah;
	void *pages[2];
	long unfinished;
};

struct state {
	struct script *script;
	struct target targets[2];
	struct end ends[PAIRS][2];
};

static void open_target(struct target *target, struct host *host)
{
	const struct fer_path path = {.peer = sim_ip(!host->node)};
	uint8_t *granted = host->mem + GRANTED_FROM;

	*target = (struct target){.host = host};
	target->pages[0] = RTE_PTR_ALIGN_CEIL(granted + 2048, 512);
	target->pages[1] = RTE_PTR_ALIGN_CEIL(granted, 512);
	OK(fer_mr_reregister(host->mr, host->pd, granted, GRANTED, 0, ALL_RIGHTS));
	OK(fer_mr_create_fast(host->pd, 2, 512, &target->fast));
	OK(fer_mr_create_signature(host->pd, 2, &target->signed_key));
	/* At both ends of what is granted, so that a stray byte shows. */
	target->blocks[0] = (struct iovec){granted + GRANTED - 700, 700};
	target->blocks[1] = (struct iovec){granted, 3 * WIRE_BLOCK - 700};
	target->signature = (struct fer_signature){
		target->blocks, 2, 512,
		.memory = {.guard = FER_GUARD_CRC16, .type = 1, .unchecked = host->node ? 7 : 0}};
	target->signature.wire = target->signature.memory;
	OK(fer_mw_create(host->pd, FER_MW_TYPE_2, &target->window));
	OK(fer_ah_create(host->pd, &path, &target->ah));
}

static void open_pairs(struct state *state)
{
	for (unsigned int i = 0; i < PAIRS; i++) {
		struct fer_connect_opts connect = connect_opts(MTU);

		for (unsigned int side = 0; side < 2; side++) {
			struct host *host = state->targets[side].host;
			struct fer_qp_opts opts = host_qp_opts(host, types[i]);

			opts.sq_depth = opts.rq_depth = 16;
			opts.signatures = types[i] <= FER_QP_UC && i != 1;
			state->ends[i][side] = (struct end){host, new_qp_with(host, &opts),
							    state->targets[!side].host};
		}
		connect.sq_psn = FIRST_PSN;
		connect.transport.recovery =
			i < SELECTIVE_PAIRS ? FER_RECOVERY_SELECTIVE : FER_RECOVERY_STANDARD;
		connect.transport.reads_in = connect.transport.reads_out = 2;
		if (i == 1) {
			connect.path.peer = sim_ip6(0);
			connect.transport.adaptive = 0;
			connect.transport.retries = connect.transport.rnr_retries = 1;
		}
		if (types[i] <= FER_QP_UC)
			rig_connect(state->ends[i], connect);
	}
	sim_settle(state->script->rig.sim);
}

/* The ends agree once a packet has passed. */
static void upgrade(const struct end ends[2])
{
	end_post(&ends[0], FER_OP_WRITE, 0, 0, 0);
	success(ends[0].host->cq);
	for (unsigned int side = 0; side < 2; side++)
		assert_int_equal(qp_info(ends[side].qp).recovery, FER_RECOVERY_SELECTIVE);
}

/* Two small numbers, a PSN that the script can have reached, or anything. */
static uint32_t take_word(struct script *script)
{
	const uint32_t byte = script_take(script, 1), small = byte % 64;

	if (byte < 128)
		return byte / 16 << 16 | byte % 16;
	return byte < 192 ? psn_after(FIRST_PSN, (int32_t)small) : script_take(script, 4);
}

/* Real ones are on the tape only after a loss, and have few runs. */
static void forge_report_or_poll(struct state *state, unsigned int choice)
{
	const unsigned int pair = choice / 4 % (SELECTIVE_PAIRS + 1);
	const struct end *end = &state->ends[pair][choice % 2];
	struct roce packet = forge_next(end, choice & 2 ? HOLD_REPORT : HOLD_POLL);
	uint8_t body[4 * MAX_WORDS], frame[FRAME_MAX];

	if (pair == 1) {
		packet.from = sim_ip6(end->peer->node);
		packet.to = sim_ip6(end->host->node);
	}
	packet.psn = take_word(state->script) % PSN_SPACE;
	packet.payload = body;
	packet.length = 4 * (script_take(state->script, 1) % MAX_WORDS);
	for (uint32_t at = 0; at < packet.length; at += 4)
		put_be32(body + at, take_word(state->script));
	sim_inject(state->script->rig.sim, end->host->node, frame, roce_encode(&packet, frame), 0);
}

static uint32_t pick_key(struct script *script, const struct target *target)
{
	const uint32_t keys[] = {target->host->key, fer_mr_rkey(target->fast),
				 fer_mw_rkey(target->window), 0, fer_mr_rkey(target->signed_key)};

	return keys[script_take(script, 1) % RTE_DIM(keys)];
}

static void post_send(struct state *state, unsigned int pair, unsigned int side, struct fer_sge sge)
{
	struct target *target = &state->targets[side];
	struct fer_send_wr wr = {.sge = &sge,
				 .num_sge = 1,
				 .op = script_take(state->script, 1) % (FER_OP_SIG_REG + 1),
				 .flags = sge.addr & 16 ? FER_SEND_RESUME : 0};

	wr.remote.rkey = wr.imm =
		pick_key(state->script, &state->targets[wr.op == FER_OP_LOCAL_INV ? side : !side]);
	wr.remote.addr = sge.addr;
	if (wr.op == FER_OP_COMPARE_SWAP || wr.op == FER_OP_FETCH_ADD)
		sge.length = 8;
	wr.num_sge = wr.op < FER_OP_FAST_REG;
	if (types[pair] == FER_QP_UD)
		wr.ud = (struct fer_datagram){target->ah,
					      fer_qp_number(state->ends[pair][!side].qp), QKEY};
	else if (wr.op == FER_OP_FAST_REG)
		wr.fast_reg = (struct fer_fast_reg){
			target->pages, 0, 900, fer_mr_rkey(target->fast), DATA_RIGHTS, 2, 104};
	else if (wr.op == FER_OP_SIG_REG)
		wr.sig_reg =
			(struct fer_sig_reg){&target->signature, 0, fer_mr_rkey(target->signed_key),
					     DATA_RIGHTS & ~FER_ACCESS_REMOTE_ATOMIC};
	else if (wr.op == FER_OP_BIND)
		wr.bind = (struct fer_bind){0, 900, fer_mw_rkey(target->window), target->host->key,
					    REMOTE_RIGHTS};
	target->unfinished += fer_post_send(state->ends[pair][side].qp, &wr, 1) == 1;
}

static void post(struct state *state, unsigned int choice)
{
	const unsigned int side = choice % 2, pair = choice / 8 % PAIRS;
	struct fer_sge sge = {.lkey = state->targets[side].host->key};

	sge.addr = script_take(state->script, 1) * 16;
	sge.length = script_take(state->script, 1) * 5;
	/* A quarter of them are whole blocks, and half of those are under the signature key. */
	if (sge.length % 4 == 3)
		sge = (struct fer_sge){sge.addr / 32 % 2 * WIRE_BLOCK, sge.length % 3 * WIRE_BLOCK,
				       sge.length & 4 ? fer_mr_lkey(state->targets[side].signed_key)
						      : sge.lkey};
	if (choice & 6)
		post_send(state, pair, side, sge);
	else
		state->targets[side].unfinished +=
			fer_post_recv(state->ends[pair][side].qp,
				      &(struct fer_recv_wr){.sge = &sge, .num_sge = 1}, 1) == 1;
}

static void close_target(struct target *target)
{
	struct host *host = target->host;
	uint8_t original[HOST_MEMORY];
	struct fer_wc wc;

	while (fer_cq_poll(host->cq, &wc, 1) == 1)
		target->unfinished -= wc.op != FER_OP_PEER_WRITE && wc.op != FER_OP_PEER_READ;
	assert_int_equal(target->unfinished, 0);
	dice_fill(&(struct dice){host->node}, original, sizeof(original));
	memcpy(original + GRANTED_FROM, host->mem + GRANTED_FROM, GRANTED);
	require(!memcmp(original, host->mem, sizeof(original)), "memory outside the keys changed");
	check_budget_is_free(host);
	destroy_qps(host);
	OK(fer_ah_destroy(target->ah));
	OK(fer_mw_destroy(target->window));
	OK(fer_mr_deregister(target->fast));
	OK(fer_mr_deregister(target->signed_key));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct state state = {.script = script_open(data, size)};
	struct rig *rig = &state.script->rig;

	for (unsigned int i = 0; i < 2; i++)
		open_target(&state.targets[i], &rig->hosts[i]);
	open_pairs(&state);
	for (unsigned int i = 0; i < SELECTIVE_PAIRS; i++)
		upgrade(state.ends[i]);
	while (script_next(state.script, BTH_OFFSET)) {
		const unsigned int choice = script_take(state.script, 1);

		(choice < 4 * 8 * PAIRS ? post : forge_report_or_poll)(&state, choice);
	}
	for (unsigned int i = 0; i < 2 * PAIRS; i++) {
		struct fer_qp *qp = state.ends[i / 2][i % 2].qp;

		OK(fer_qp_set_state(qp, FER_QP_ERROR));
		require(qp_why(qp).text[0], "a QP failed without a reason");
	}
	sim_settle(rig->sim);
	EACH(target, state.targets)
		close_target(target);
	rig_close(rig);
	return 0;
}
