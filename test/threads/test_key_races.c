/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Engines and control calls change one key at once, in every order with up to two interruptions,
 * and in seeded orders with more. A race lists its outcomes: each must occur, and no other may.
 */
#include <stdio.h>

#include "crew.h"
#include "interleave.h"
#include "key_actors.h"

struct race {
	const char *name;
	struct act before[2];
	struct act acts[MAX_ACTORS];
	const char *outcomes[6]; /* The actors' results, in order. */
	bool third_cut;		 /* It takes three interruptions to go wrong. */
};

static const struct race races[] = {
	/* Claiming a free key. */
	{"one_of_two_mappings_wins", .acts = {{map, FAST, FIRST}, {map, FAST, SECOND}},
	 .outcomes = {"done key_state", "key_state done"}},
	{"one_of_two_type_2_binds_wins",
	 .acts = {{bind_to, TYPE_2, FIRST, PLAIN}, {bind_to, TYPE_2, SECOND, OTHER_PLAIN}},
	 .outcomes = {"done key_state", "key_state done"}},
	{"a_key_is_ready_when_it_becomes_valid", .acts = {{map, FAST, FIRST}, {use, FAST}},
	 .outcomes = {"done done", "done refused"}},
	{"a_mapping_waits_for_the_users_of_the_last", .before = {{map, FAST, FIRST}},
	 .acts = {{use, FAST}, {invalidate, FAST}, {map, FAST, SECOND}},
	 .outcomes = {"done done done", "done done key_state", "refused done done",
		      "refused done key_state"}},
	{"a_type_2_bind_waits_for_the_users_of_the_last",
	 .before = {{bind_to, TYPE_2, FIRST, PLAIN}},
	 .acts = {{use, TYPE_2}, {invalidate, TYPE_2}, {bind_to, TYPE_2, SECOND, OTHER_PLAIN}},
	 .outcomes = {"done done done", "done done key_state", "refused done done",
		      "refused done key_state"}},

	/* Binding to a region that is going. */
	{"a_bind_or_its_regions_invalidation_wins", .before = {{map, FAST, FIRST}},
	 .acts = {{bind_to, TYPE_2, FIRST, FAST}, {invalidate, FAST}},
	 .outcomes = {"done key_busy", "key_state done"}},
	{"a_bind_or_its_regions_deregistration_wins",
	 .acts = {{bind_to, TYPE_2, FIRST, PLAIN}, {destroy, PLAIN}},
	 .outcomes = {"done EBUSY", "key_state done", "key_unknown done"}},
	{"a_bind_stops_a_reregistration_or_gets_the_new_range",
	 .acts = {{bind_to, TYPE_2, FIRST, PLAIN}, {move, PLAIN}},
	 .outcomes = {"done EBUSY", "done done"}},
	{"a_bind_stops_a_reregistration_or_meets_the_new_rights",
	 .acts = {{bind_to, TYPE_2, FIRST, PLAIN}, {forbid_binds, PLAIN}},
	 .outcomes = {"done EBUSY", "key_rights done"}},
	{"two_windows_are_both_counted_on_their_region",
	 .acts = {{bind_to, TYPE_1, FIRST, PLAIN}, {bind_to, TYPE_2, SECOND, PLAIN}},
	 .outcomes = {"done done"}},

	/* Replacing a type 1 bind. */
	{"two_type_1_binds_both_succeed", .before = {{bind_to, TYPE_1, FIRST, PLAIN}},
	 .acts = {{bind_to, TYPE_1, SECOND, PLAIN}, {bind_to, TYPE_1, THIRD, OTHER_PLAIN}},
	 .outcomes = {"done done"}},
	{"a_type_1_bind_and_an_unbind_wait_for_the_users_of_the_last",
	 .before = {{bind_to, TYPE_1, FIRST, PLAIN}},
	 .acts = {{use, TYPE_1}, {bind_to, TYPE_1, SECOND, OTHER_PLAIN}, {unbind, TYPE_1, THIRD}},
	 .outcomes = {"done done done", "refused done done"}},

	/* Invalidating a key that changes meanwhile. */
	{"one_of_two_invalidations_wins", .before = {{bind_to, TYPE_2, FIRST, PLAIN}},
	 .acts = {{invalidate, TYPE_2}, {invalidate, TYPE_2}},
	 .outcomes = {"done key_state", "key_state done"}},
	{"a_passing_bind_does_not_make_a_valid_region_seem_free",
	 .before = {{map, FAST, FIRST}, {bind_to, TYPE_2, FIRST, PLAIN}},
	 .acts = {{invalidate, FAST}, {bind_to, TYPE_2, SECOND, FAST}},
	 .outcomes = {"done key_state", "key_busy key_state"}, .third_cut = true},

	/* Destroying a key that is changing. */
	{"a_region_is_destroyed_during_its_mapping",
	 .acts = {{map, FAST, FIRST}, {try_destroy, FAST}},
	 .outcomes = {"done done", "key_state done", "key_unknown done"}},
	{"a_window_is_destroyed_during_its_bind",
	 .acts = {{bind_to, TYPE_2, FIRST, PLAIN}, {destroy, TYPE_2}},
	 .outcomes = {"done done", "key_state done", "key_unknown done"}},
	{"a_window_is_destroyed_while_its_bind_is_replaced",
	 .before = {{bind_to, TYPE_1, FIRST, PLAIN}},
	 .acts = {{bind_to, TYPE_1, SECOND, OTHER_PLAIN}, {destroy, TYPE_1}},
	 .outcomes = {"done done", "key_state done", "key_unknown done"}},
	{"a_window_is_destroyed_during_its_invalidation",
	 .before = {{bind_to, TYPE_2, FIRST, PLAIN}},
	 .acts = {{invalidate, TYPE_2}, {destroy, TYPE_2}},
	 .outcomes = {"done done", "key_state done", "key_unknown done"}},

	/* Control calls. */
	{"deregistration_outlasts_a_user", .acts = {{use, PLAIN}, {try_destroy, PLAIN}},
	 .outcomes = {"done done", "refused done"}},
	{"a_user_sees_the_old_region_or_the_new", .acts = {{use, PLAIN}, {move, PLAIN}},
	 .outcomes = {"done done", "moved done"}},
	{"two_reregistrations_leave_each_pd_its_count",
	 .acts = {{hand_over, PLAIN, FIRST}, {hand_over, PLAIN, SECOND}},
	 .outcomes = {"done done"}},
	{"a_region_keeps_its_pd_until_it_has_left_the_device",
	 .before = {{hand_over, PLAIN, FIRST}},
	 .acts = {{destroy, PLAIN}, {destroy_new_pd, PLAIN, FIRST}}, .outcomes = {"done done"}},
};

static const struct race *race;
static const char *results[MAX_ACTORS];

static void play(unsigned int actor)
{
	results[actor] = race->acts[actor].run(&race->acts[actor], actor);
}

/* Returns the index of the outcome. */
static size_t run_once(struct schedule *schedule)
{
	char outcome[256];

	keys_create();
	EACH(act, race->before)
		if (act->run)
			assert_string_equal(act->run(act, 0), "done");
	keys_ready();
	interleave(schedule, play);
	snprintf(outcome, sizeof(outcome), schedule->actors == 2 ? "%s %s" : "%s %s %s", results[0],
		 results[1], results[2]);

	const char *fault = keys_audit();
	size_t index = 0;

	while (race->outcomes[index] && strcmp(race->outcomes[index], outcome) != 0)
		index++;
	if (fault || !race->outcomes[index]) {
		print_schedule(schedule);
		fail_msg("\"%s\": %s", outcome, fault ? fault : "that is no proper outcome");
	}
	keys_destroy();
	return index;
}

static void run_race(void **state)
{
	race = *state;

	struct schedule schedule = {.actors = race->acts[2].run ? 3 : 2,
				    .cuts = race->third_cut ? 3 : 2};
	bool seen[RTE_DIM(race->outcomes)] = {false};

	stage_open();
	do
		seen[run_once(&schedule)] = true;
	while (next_schedule(&schedule));
	stage_close();
	for (size_t i = 0; race->outcomes[i]; i++)
		if (!seen[i])
			fail_msg("no schedule led to \"%s\"", race->outcomes[i]);
}

int main(int argc, char **argv)
{
	struct CMUnitTest tests[RTE_DIM(races)];

	for (size_t i = 0; i < RTE_DIM(races); i++)
		tests[i] =
			(struct CMUnitTest){races[i].name, run_race, NULL, NULL, (void *)&races[i]};
	crew_init(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
