/* SPDX-License-Identifier: BSD-3-Clause */
/* The tables of properties cover every value that has a name. */
#include <string.h>

#include "api/names.h"
#include "rig/check.h"

static enum event_object object_in_name(const char *name)
{
	if (strcmp(name, "unknown") == 0)
		return EVENT_OBJECT_UNKNOWN;
	if (strncmp(name, "qp-", 3) == 0)
		return EVENT_OBJECT_QP;
	if (strncmp(name, "wq-", 3) == 0)
		return EVENT_OBJECT_WQ;
	return strncmp(name, "cq-", 3) == 0 ? EVENT_OBJECT_CQ : EVENT_OBJECT_DEVICE;
}

static void each_event_is_about_the_object_in_its_name(void **state)
{
	(void)state;
	for (unsigned int type = 0; type <= UINT8_MAX; type++)
		assert_int_equal(event_object_of(type), object_in_name(fer_event_name(type)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_event_is_about_the_object_in_its_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
