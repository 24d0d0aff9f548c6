/* SPDX-License-Identifier: BSD-3-Clause */
/* Points some of a loaded library's imports elsewhere. Other libraries keep theirs. */
#ifndef FERRULE_COMPAT_REBIND_H
#define FERRULE_COMPAT_REBIND_H

#include <link.h>

/* A list of these ends with a NULL name. */
struct rebinding {
	const char *name;
	void *replacement;
};

/* Returns 0 or an errno value. */
int rebind(const struct dl_phdr_info *library, const struct rebinding *list);

#endif
