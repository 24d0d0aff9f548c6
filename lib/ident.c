/* SPDX-License-Identifier: BSD-3-Clause */
/* Lets strings(1) tell which release a binary holds. */

const char ferrule_ident[] = "libferrule " FERRULE_VERSION;
