/* SPDX-License-Identifier: BSD-3-Clause */
/* Replies are JSON objects, which people see as key=value. */

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "support/parse.h"

/* More fields than this get a line each. */
#define FIELDS_ON_A_LINE 9

static void put(json_t *fields, const char *key, json_t *value)
{
	if (json_object_set_new(fields, key, value) != 0)
		need(NULL);
}

static __rte_format_printf(2, 0) void fail_with(struct call *call, const char *format, va_list args)
{
	char *text = NULL;

	if (call->failed)
		return;
	call->failed = true;
	if (vasprintf(&text, format, args) < 0)
		need(NULL);
	put_bool(call->reply, "ok", false);
	put_text(call->reply, "error", text);
	free(text);
}

void fail(struct call *call, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fail_with(call, format, args);
	va_end(args);
}

void mistyped(struct call *call, const char *format, ...)
{
	va_list args;

	call->mistyped |= !call->failed;
	va_start(args, format);
	fail_with(call, format, args);
	va_end(args);
}

bool library_ok(struct call *call, int result)
{
	if (result < 0)
		fail(call, "%s", fer_last_error());
	return result >= 0;
}

/* Jansson's integers are signed, so the upper half of the range is written as hex text. */
void put_number(json_t *fields, const char *key, uint64_t value)
{
	put(fields, key,
	    value <= INT64_MAX ? json_integer((json_int_t)value)
			       : json_sprintf("0x%" PRIx64, value));
}

bool as_number(const json_t *value, uint64_t *number)
{
	if (json_is_integer(value)) {
		*number = json_integer_value(value);
		return true;
	}
	return json_is_string(value) && strncmp(json_string_value(value), "0x", 2) == 0 &&
	       app_parse_number(json_string_value(value), number) == 0 && *number > INT64_MAX;
}

void put_real(json_t *fields, const char *key, double value)
{
	put(fields, key, json_real(isfinite(value) ? value : 0));
}

void put_bool(json_t *fields, const char *key, bool value)
{
	put(fields, key, json_boolean(value));
}

void put_text(json_t *fields, const char *key, const char *text)
{
	json_t *value = json_string(text);

	/* The library's sentences may be cut in the middle of a character. */
	if (value == NULL) {
		char *ascii = need(strdup(text));

		for (char *c = ascii; *c != '\0'; c++)
			if (*c & 0x80)
				*c = '?';
		value = json_string(ascii);
		free(ascii);
	}
	put(fields, key, value);
}

void put_hex(json_t *fields, const char *key, const void *bytes, size_t length)
{
	static const char digits[] = "0123456789abcdef";
	char *text = zeroed(2 * length + 1, 1);

	for (size_t i = 0; i < length; i++) {
		text[2 * i] = digits[((const uint8_t *)bytes)[i] >> 4];
		text[2 * i + 1] = digits[((const uint8_t *)bytes)[i] & 15];
	}
	put_text(fields, key, text);
	free(text);
}

void put_ip(json_t *fields, const char *key, const struct fer_ip *ip)
{
	char text[FER_IP_TEXT_MAX];

	if (memcmp(ip, &(struct fer_ip){0}, sizeof(*ip)) != 0)
		put_text(fields, key, fer_ip_format(ip, text));
}

void put_mac(json_t *fields, const uint8_t mac[6])
{
	put(fields, "mac",
	    json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
			 mac[5]));
}

json_t *put_list(json_t *fields, const char *key)
{
	json_t *list = json_array();

	put(fields, key, list);
	return list;
}

json_t *append_fields(json_t *list)
{
	json_t *fields = json_object();

	if (json_array_append_new(list, fields) != 0)
		need(NULL);
	return fields;
}

const char *field_text(const json_t *fields, const char *key)
{
	const char *text = json_string_value(json_object_get(fields, key));

	return text != NULL ? text : "";
}

static bool reads_best_in_hex(const char *key)
{
	static const char *const endings[] = {"key", "addr", "qpn",	 "psn",
					      "imm", "hash", "ethertype"};
	size_t length = strlen(key);

	for (size_t i = 0; i < RTE_DIM(endings); i++)
		if (length >= strlen(endings[i]) &&
		    strcmp(key + length - strlen(endings[i]), endings[i]) == 0)
			return true;
	return false;
}

static void print_value(const char *key, const json_t *value, FILE *out)
{
	if (json_is_string(value))
		fputs(json_string_value(value), out);
	else if (json_is_integer(value))
		fprintf(out, reads_best_in_hex(key) ? "%#llx" : "%lld", json_integer_value(value));
	else if (json_is_real(value))
		fprintf(out, "%.3f", json_real_value(value));
	else
		fputs(json_is_true(value) ? "true" : "false", out);
}

/* Prints all but the lists, and returns how many that was. */
static size_t print_scalars(json_t *fields, bool as_table, FILE *out)
{
	size_t printed = 0;
	const char *key;
	json_t *value;

	json_object_foreach(fields, key, value) {
		if (json_is_array(value) || strcmp(key, "ok") == 0)
			continue;
		if (printed++ > 0)
			fputc(as_table ? '\n' : ' ', out);
		fprintf(out, as_table ? "%-24s" : "%s=", key);
		print_value(key, value, out);
	}
	if (printed > 0)
		fputc('\n', out);
	return printed;
}

void print_fields(json_t *reply, FILE *out)
{
	size_t printed = print_scalars(reply, json_object_size(reply) > FIELDS_ON_A_LINE + 1, out);
	bool labelled = json_object_size(reply) > 2;
	json_t *list, *item;
	const char *key;
	size_t index;

	json_object_foreach(reply, key, list) {
		if (!json_is_array(list))
			continue;
		printed++;
		if (json_array_size(list) == 0)
			fprintf(out, "no %s\n", key);
		else if (labelled)
			fprintf(out, "%s:\n", key);
		json_array_foreach(list, index, item) {
			fputs(labelled ? "  " : "", out);
			print_scalars(item, false, out);
		}
	}
	if (printed == 0)
		fputs("ok\n", out);
}

void print_json(const json_t *reply, FILE *out)
{
	json_dumpf(reply, out, JSON_COMPACT | JSON_REAL_PRECISION(6));
	fputc('\n', out);
}
