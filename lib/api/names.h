/* SPDX-License-Identifier: BSD-3-Clause */
/* The properties of public enums that are kept in the tables of their names. */
#ifndef FERRULE_API_NAMES_H
#define FERRULE_API_NAMES_H

#include <ferrule/ferrule.h>

/* The kind of object on which an event is raised. */
enum event_object {
	EVENT_OBJECT_UNKNOWN,
	EVENT_OBJECT_DEVICE,
	EVENT_OBJECT_QP,
	EVENT_OBJECT_WQ,
	EVENT_OBJECT_CQ,
};

enum event_object event_object_of(enum fer_event_type type);

#endif
