/* SPDX-License-Identifier: BSD-3-Clause */
/* Two connected QPs that may use signature keys, and what the tests of those share. */
#ifndef FERRULE_TEST_SIGNATURE_ENDS_H
#define FERRULE_TEST_SIGNATURE_ENDS_H

#include "model.h"
#include "rig/rig.h"

#define TEST(name) static void name(void **state __rte_unused)

enum {
	MAPPING_ID = 77,
	MAX_ENTRIES = 64,
	SIGNATURE_RIGHTS =
		FER_ACCESS_LOCAL_WRITE | FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_READ,
};

extern struct rig rig;
extern struct end ends[2];

void open_ends(enum fer_qp_type type, size_t memory, struct fer_connect_opts opts);

/* Maps a new key at `base`. */
uint32_t map_signature(const struct end *end, const struct fer_signature *signature, uint64_t base);

/* The completion is a success, or else names that block of the key. */
void check_finding(struct fer_wc wc, struct finding finding, uint32_t key, uint32_t wire_block);

int run_property_tests(void);
int run_rule_tests(void);

#endif
