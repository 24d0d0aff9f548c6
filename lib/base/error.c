/* SPDX-License-Identifier: BSD-3-Clause */
/* The per-thread error sentence. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <ferrule/common.h>

RTE_LOG_REGISTER(ferrule_logtype, lib.ferrule, NOTICE)

static _Thread_local char last_error[FER_TEXT_MAX];

void error_describe(const char *format, ...)
{
	char text[FER_TEXT_MAX]; /* An argument may be the previous sentence. */
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	memcpy(last_error, text, sizeof(text));
}

const char *fer_last_error(void)
{
	return last_error;
}

const char *fer_version(void)
{
	return FERRULE_VERSION;
}
