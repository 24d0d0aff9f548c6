/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds objects by name and by handle, and runs the commands that every kind has. */

#include <err.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"

#define CONFINED_OBJECTS 64

static int compare_pointers(const void *a, const void *b)
{
	return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static int compare_names(const void *left, const void *right)
{
	const struct object *a = left, *b = right;

	return a->noun != b->noun ? compare_pointers(a->noun, b->noun) : strcmp(a->name, b->name);
}

static int compare_handles(const void *left, const void *right)
{
	const struct object *a = left, *b = right;

	return compare_pointers(a->handle, b->handle);
}

struct object *object_find(struct shell *shell, const struct noun *noun, const char *name)
{
	struct object wanted = {.noun = noun, .name = (char *)name};
	struct object **found = tfind(&wanted, &shell->by_name, compare_names);

	return found != NULL ? *found : NULL;
}

struct object *object_by_handle(struct shell *shell, void *handle)
{
	struct object wanted = {.handle = handle};
	struct object **found = tfind(&wanted, &shell->by_handle, compare_handles);

	return found != NULL ? *found : NULL;
}

void *named_object(struct call *call, const struct noun *noun, const char *name)
{
	struct object *object = name != NULL ? object_find(call->shell, noun, name) : NULL;

	if (name != NULL && object == NULL)
		mistyped(call, "there is no %s named '%s'; 'show %s' lists them",
			 noun == &let_noun ? "variable" : noun->name, name, noun->name);
	return object;
}

void *arg_object(struct call *call, const char *key, const struct noun *noun)
{
	return named_object(call, noun, arg(call, key));
}

const char *first_name(const struct call *call)
{
	size_t i = 0;

	while (call->args[i].param->form != PARAM_POSITIONAL || call->args[i].param->repeats)
		i++;
	return call->args[i].value;
}

void *subject(struct call *call)
{
	return named_object(call, call->noun, first_name(call));
}

bool available(struct call *call, const struct object *object)
{
	if (object != NULL && object->lent)
		fail(call, "%s '%s' is carrying traffic; 'stop' it first", object->noun->name,
		     object->name);
	return !call->failed;
}

bool traffic_stopped(struct call *call)
{
	if (call->shell->traffic != NULL)
		fail(call, "traffic is running; 'stop' it first");
	return !call->failed;
}

void *object_alloc(const struct noun *noun, const char *name)
{
	struct object *object = zeroed(1, noun->object_size);

	object->noun = noun;
	object->name = need(strdup(name));
	object->facts = need(json_object());
	return object;
}

static void object_free(struct object *object)
{
	json_decref(object->facts);
	free(object->name);
	free(object);
}

void *object_new(struct call *call)
{
	const char *name = first_name(call);

	if (object_find(call->shell, call->noun, name) != NULL)
		fail(call, "there is already a %s named '%s'", call->noun->name, name);
	if (call->shell->object_count >= CONFINED_OBJECTS)
		unconfined(call);
	return call->failed ? NULL : object_alloc(call->noun, name);
}

void object_set_handle(struct shell *shell, struct object *object, void *handle)
{
	if (object->handle != NULL)
		tdelete(object, &shell->by_handle, compare_handles);
	object->handle = handle;
	if (handle != NULL)
		need(tsearch(object, &shell->by_handle, compare_handles));
}

void object_insert(struct shell *shell, struct object *object)
{
	need(tsearch(object, &shell->by_name, compare_names));
	if (object->handle != NULL)
		need(tsearch(object, &shell->by_handle, compare_handles));
	TAILQ_INSERT_TAIL(&shell->objects, object, entry);
	shell->object_count++;
}

bool object_keep(struct call *call, struct object *object, int result)
{
	if (!library_ok(call, result)) {
		object_free(object);
		return false;
	}
	object_insert(call->shell, object);
	object_describe(object, call->reply);
	return true;
}

void object_describe(struct object *object, json_t *fields)
{
	put_text(fields, "name", object->name);
	if (object->domain != NULL)
		put_text(fields, "pd", object->domain->name);
	json_object_update(fields, object->facts);
	if (object->noun->describe != NULL)
		object->noun->describe(object, fields);
}

int object_destroy(struct shell *shell, struct object *object)
{
	int err = object->noun->release != NULL ? object->noun->release(shell, object) : 0;

	if (err < 0)
		return err;
	events_forget(shell->events, object);
	object_set_handle(shell, object, NULL);
	tdelete(object, &shell->by_name, compare_names);
	TAILQ_REMOVE(&shell->objects, object, entry);
	shell->object_count--;
	object_free(object);
	return 0;
}

static void destroy_each(struct shell *shell, const struct noun *noun)
{
	struct object *next;

	for (struct object *object = TAILQ_FIRST(&shell->objects); object != NULL; object = next) {
		next = TAILQ_NEXT(object, entry);
		if (object->noun == noun && object_destroy(shell, object) < 0)
			warnx("cannot destroy %s '%s': %s", noun->name, object->name,
			      fer_last_error());
	}
}

void objects_destroy_all(struct shell *shell)
{
	size_t count = 0;

	json_array_clear(shell->events);
	while (nouns[count] != NULL)
		count++;
	while (count > 0)
		destroy_each(shell, nouns[--count]);
}

void run_info(struct call *call)
{
	struct object *object = subject(call);

	if (object != NULL)
		object_describe(object, call->reply);
}

void run_destroy(struct call *call)
{
	struct object *object = subject(call);

	if (object == NULL || !available(call, object))
		return;
	if (object->flows > 0)
		fail(call, "%s '%s' is in use by a flow; destroy that first", call->noun->name,
		     object->name);
	else if (object_destroy(call->shell, object) < 0)
		fail(call, "cannot destroy %s '%s': %s", call->noun->name, first_name(call),
		     fer_last_error());
}

void run_destroy_queue(struct call *call)
{
	if (traffic_stopped(call))
		run_destroy(call);
}
