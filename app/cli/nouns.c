/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of commands, and the words that their usages share. */

#include <strings.h>

#include "objects.h"

const struct noun *const nouns[] = {
	&dev_noun,   &engine_noun, &address_noun, &neighbour_noun, &pd_noun,	  &ah_noun,
	&cq_noun,    &mr_noun,	   &mw_noun,	  &wq_noun,	   &table_noun,	  &qp_noun,
	&post_noun,  &event_noun,  &channel_noun, &cm_noun,	   &rping_noun,	  &flow_noun,
	&start_noun, &stop_noun,   &rates_noun,	  &counters_noun,  &capture_noun, &doctor_noun,
	&path_noun,  &show_noun,   &expect_noun,  &fails_noun,	   &let_noun,	  &sleep_noun,
	&echo_noun,  &help_noun,   &quit_noun,	  &exit_noun,	   NULL,
};

const struct term glossary[] = {
	{"SGE", "MR|dump-fill", "ADDR:LEN:LKEY, or MR[+OFFSET][:LEN[:KEY]], or dump-fill:LEN"},
	{"REMOTE", "MR|MW", "ADDR:RKEY, or the name of a region or window as NAME[+OFFSET][:KEY]"},
	{"KEY", "MR|MW|dma|dump-fill",
	 "a number, MR, MW, PD (its DMA lkey), dma or dump-fill; KEY^N flips bits"},
	{"PEER", "QP", "another QP"},
	{"RANGE", "MR", "MR[+OFFSET][:LEN]"},
	{"RANGES", "MR", "MR[+OFFSET][:LEN],..."},
	{"SIDE", "none|crc16|crc32c|crc64",
	 "none, crc16, crc32c or crc64, then after commas any of type:N, ref-tag:N, app-tag:N, "
	 "app-mask:N, seed:N, escapes, skip-guard, skip-app-tag and skip-ref-tag"},
	{"PAGES", "MR", "MR[+OFFSET],..."},
	{"RIGHTS", "local-write|remote-write|remote-read|remote-atomic|bind|zero-based|none",
	 "none, or some of local-write,remote-write,remote-read,remote-atomic,bind,zero-based"},
	{"CHECK", NULL, "FIELD=VALUE, or with != < <= > >=, or FIELD~TEXT for \"contains\""},
	{"CODE", NULL, "0 to 31; a timeout lasts 4.096 us * 2^CODE, and 0 is for ever"},
	{0},
};

const struct noun *noun_find(const char *name)
{
	for (const struct noun *const *noun = nouns; *noun != NULL; noun++)
		if (strcasecmp((*noun)->name, name) == 0)
			return *noun;
	return NULL;
}

const struct command *command_find(const struct noun *noun, const char *verb)
{
	for (const struct command *command = noun->commands; command->run != NULL; command++)
		if (command->verb == NULL || (verb != NULL && strcasecmp(command->verb, verb) == 0))
			return command;
	return NULL;
}
