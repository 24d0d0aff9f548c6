/* SPDX-License-Identifier: BSD-3-Clause */
/* Tests that each get a fresh pair of hosts. main.c runs them by group. */
#ifndef FERRULE_TEST_UNIT_H
#define FERRULE_TEST_UNIT_H

#include "rig/pair.h"

/* Defines a test, which joins the group that is named after its file. */
#define TEST(name)                                                \
	static void name(void **state);                           \
	__attribute__((constructor)) static void add_##name(void) \
	{                                                         \
		add_test(__FILE__, #name, name);                  \
	}                                                         \
	static void name(__rte_unused void **state)

void add_test(const char *file, const char *name, CMUnitTestFunction test);

#endif
