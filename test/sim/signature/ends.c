/* SPDX-License-Identifier: BSD-3-Clause */
/* Two connected QPs that may use signature keys. */
#include "ends.h"

struct rig rig;
struct end ends[2];

void open_ends(enum fer_qp_type type, size_t memory, struct fer_connect_opts opts)
{
	rig_open(&rig, NULL);
	for (unsigned int side = 0; side < 2; side++) {
		struct host *host = rig_add(&rig, NULL, memory);

		host->qp_opts.type = type;
		host->qp_opts.signatures = 1;
		host->qp_opts.max_send_sge = host->qp_opts.max_recv_sge = 8;
		ends[side] = (struct end){host, new_qp(host), &rig.hosts[!side]};
	}
	rig_connect(ends, opts);
}

uint32_t map_signature(const struct end *end, const struct fer_signature *signature, uint64_t base)
{
	const uint32_t key = fer_mr_lkey(new_signature_key(end->host->pd, MAX_ENTRIES));

	POST(end->qp, .id = MAPPING_ID, .op = FER_OP_SIG_REG,
	     .sig_reg = {signature, base, key, SIGNATURE_RIGHTS});
	assert_int_equal(await_status(end->host->cq, FER_STATUS_SUCCESS).op, FER_OP_SIG_REG);
	return key;
}

void check_finding(struct fer_wc wc, struct finding finding, uint32_t key, uint32_t wire_block)
{
	assert_string_equal(fer_status_name(wc.status), fer_status_name(finding.status));
	if (!finding.status)
		return;
	assert_int_equal(wc.bad_key, key);
	assert_int_equal(wc.bad_offset, finding.block * wire_block);
	assert_int_equal(wc.expected, finding.expected);
	assert_int_equal(wc.actual, finding.actual);
}

int main(void)
{
	sim_eal_init(256);
	return run_rule_tests() + run_property_tests();
}
