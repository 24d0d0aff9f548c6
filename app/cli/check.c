/* SPDX-License-Identifier: BSD-3-Clause */
/* Checks such as status=success or completions.0.len>=64, by which scripts test replies. */

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "objects.h"
#include "support/parse.h"

#define OPERATOR_CHARACTERS "=!<>~"
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

enum outcome {
	LESS = 1,
	EQUAL = 2,
	GREATER = 4,
	CONTAINS = 8,
};

/* Longer signs come before their prefixes. */
static const struct {
	const char *sign;
	unsigned int passes;
} operators[] = {
	{"!=", LESS | GREATER}, {"<=", LESS | EQUAL}, {">=", GREATER | EQUAL},
	{"=", EQUAL},		{"<", LESS},	      {">", GREATER},
	{"~", CONTAINS},
};

json_t *field_at(json_t *fields, const char *path)
{
	char *copy = need(strdup(path)), *rest = copy, *step;
	uint64_t index;

	/* Options are spelt with hyphens, and people carry the habit over. */
	for (char *c = copy; *c != '\0'; c++)
		*c = (char)(*c == '-' ? '_' : tolower((unsigned char)*c));
	while (fields != NULL && (step = next_piece(&rest, '.')) != NULL)
		fields = json_is_array(fields) && app_parse_number(step, &index) == 0
				 ? json_array_get(fields, index)
				 : json_object_get(fields, step);
	free(copy);
	return fields;
}

static unsigned int outcome_of(int order)
{
	return order < 0 ? LESS : order > 0 ? GREATER : EQUAL;
}

static unsigned int compare(struct call *call, const char *path, const json_t *value,
			    const char *wanted)
{
	uint64_t number = json_array_size(value);
	double real = 0;

	if (json_is_array(value) || as_number(value, &number)) {
		uint64_t other = parse_number(call, path, wanted, UINT64_MAX);

		return outcome_of(COMPARE(number, other));
	}
	if (json_is_real(value)) {
		if (app_parse_real(wanted, &real) != 0)
			mistyped(call, "%s: '%s' is not a number", path, wanted);
		return outcome_of(COMPARE(json_real_value(value), real));
	}

	const char *text = json_is_true(value) ? "true" : "false";

	if (json_is_string(value))
		text = json_string_value(value);
	else if (!json_is_boolean(value))
		fail(call, "'%s' has fields of its own; name one, as in %s.FIELD", path, path);
	return outcome_of(strcasecmp(text, wanted)) | (strcasestr(text, wanted) ? CONTAINS : 0);
}

static void report(struct call *call, const char *check, const char *path, const json_t *value)
{
	char *dumped = NULL;

	if (value == NULL)
		fail(call, "expected %s, but there is no field '%s'", check, path);
	else if (json_is_array(value))
		fail(call, "expected %s, but there are %zu", check, json_array_size(value));
	else if (json_is_string(value))
		fail(call, "expected %s, but %s is %s", check, path, json_string_value(value));
	else
		fail(call, "expected %s, but %s is %s", check, path,
		     dumped = need(json_dumps(value, JSON_ENCODE_ANY)));
	free(dumped);
}

static bool passes(struct call *call, json_t *fields, const char *check, bool insist)
{
	size_t at = strcspn(check, OPERATOR_CHARACTERS), op = 0;

	while (op < RTE_DIM(operators) &&
	       strncmp(check + at, operators[op].sign, strlen(operators[op].sign)) != 0)
		op++;
	if (op == RTE_DIM(operators) || at == 0) {
		mistyped(call, "'%s' is not a check such as status=success or len>=64", check);
		return false;
	}

	char *path = need(strdup(check));
	const char *wanted = unquote(path + at + strlen(operators[op].sign));

	path[at] = '\0';

	json_t *value = field_at(fields, path);
	bool passed = value != NULL && (compare(call, path, value, wanted) & operators[op].passes);

	if (!passed && insist)
		report(call, check, path, value);
	free(path);
	return passed && !call->failed;
}

static bool all_pass(struct call *call, json_t *fields, bool insist)
{
	size_t index = 0;

	for (const char *check; (check = arg_next(call, "CHECK", &index)) != NULL;)
		if (!passes(call, fields, check, insist))
			return false;
	return true;
}

void check_fields(struct call *call, json_t *fields)
{
	all_pass(call, fields, true);
}

bool fields_pass(struct call *call, json_t *fields)
{
	return all_pass(call, fields, false);
}
