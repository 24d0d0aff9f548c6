/* SPDX-License-Identifier: BSD-3-Clause */
/* The actors of the key races. Their own atomic accesses are implicit, and so take no step. */
#include "key_actors.h"

#include "api/device.h"
#include "crew.h"
#include "interleave.h"
#include "mem/key_change.h"

enum {
	PAGE = 512
};

static _Alignas(PAGE) uint8_t memory[TAGS][PAGE], moved[PAGE];
static struct fer_dev *dev;
static struct keys *keys;
static struct fer_pd *pd, *new_pds[TAGS];

/* NULL once destroyed, while its key stays known. */
static struct key_entry *entries[TARGETS];
static uint32_t first_keys[TARGETS];

/* The program has been told that the target's FIRST mapping is over. */
static bool ended[TARGETS];

static uint32_t key_of(enum target target, unsigned int tag)
{
	return target < FAST ? first_keys[target] : fer_key_with_tag(first_keys[target], tag);
}

static struct fer_mr *region_of(const struct act *act)
{
	return container_of(entries[act->target], struct fer_mr, entry);
}

static struct grace_reader *reader_of(unsigned int engine)
{
	return &fer_dev_engine(dev, engine)->reader;
}

static struct grace_reader *enter_poll(unsigned int engine)
{
	grace_enter(&keys->grace, reader_of(engine));
	return reader_of(engine);
}

static void leave_poll(unsigned int engine)
{
	step();
	grace_leave(reader_of(engine));
}

static const char *name_of(enum cause cause)
{
	return cause ? fer_counter_name(cause_counter(cause)) : "done";
}

const char *map(const struct act *act, unsigned int engine)
{
	void *const page = memory[act->tag];
	const struct fer_fast_reg request = {&page,  0, PAGE - act->tag, key_of(FAST, act->tag),
					     RIGHTS, 1};
	const struct key_entry *entry = entries[FAST];
	enum cause cause;
	struct fault fault;

	do {
		cause = key_map(pd, &request, enter_poll(engine), &fault);

		/* Whoever is changing it may yet leave it free. */
		const bool hasty = cause == CAUSE_KEY_STATE && entry->live == LIVE_CHANGING;

		leave_poll(engine);
		if (hasty)
			return "refused while it was changing";
	} while (cause == CAUSE_LATER);
	return name_of(cause);
}

static const char *run_bind(const struct act *act, unsigned int engine, uint64_t length)
{
	const struct fer_bind request = {act->tag, length, key_of(act->target, act->tag),
					 key_of(act->parent, FIRST),
					 FER_ACCESS_REMOTE_READ | FER_ACCESS_ZERO_BASED};
	enum cause cause;
	struct fault fault;

	do {
		cause = key_bind(pd, 1, &request, enter_poll(engine), &fault);
		ended[act->target] |= cause == CAUSE_NONE;
		leave_poll(engine);
	} while (cause == CAUSE_LATER);
	return name_of(cause);
}

const char *bind_to(const struct act *act, unsigned int engine)
{
	return run_bind(act, engine, act->tag);
}

const char *unbind(const struct act *act, unsigned int engine)
{
	return run_bind(act, engine, 0);
}

const char *invalidate(const struct act *act, unsigned int engine)
{
	uint64_t token = 0;
	struct fault fault;

	enter_poll(engine);

	const enum cause cause = key_invalidate(pd, key_of(act->target, FIRST), &token, &fault);

	leave_poll(engine);
	if (cause == CAUSE_NONE) {
		grace_wait(&keys->grace, token);
		ended[act->target] = true;
	}
	return name_of(cause);
}

static const uint8_t *address_of(const struct span *span)
{
	return span->map ? *(uint8_t *const *)span->map + span->offset : span->at;
}

static const char *hold(enum target target, const struct span *span)
{
	const uint8_t *address = address_of(span);
	const struct key_entry *entry = key_find(keys, first_keys[target]);
	const uint64_t length = entry ? entry->length : 0;

	if (entry && entry->latest_key != key_of(target, FIRST))
		return "valid before the getters knew";
	step();
	if (address != address_of(span) || (entry && entry->length != length))
		return "changed while in use";
	if (ended[target] && address != moved)
		return "used after its end";
	if (ended[target] && entry != entries[target])
		return "held a stand-in that has gone";
	return address == moved ? "moved" : "done";
}

const char *use(const struct act *act, unsigned int engine)
{
	struct span span;

	enter_poll(engine);

	const enum cause cause = key_check(pd, 1, key_of(act->target, FIRST), 0, 1,
					   FER_ACCESS_REMOTE_READ, &span, NULL);
	const char *result = cause ? "refused" : hold(act->target, &span);

	leave_poll(engine);
	return result;
}

static const char *control_result(const struct act *act, int error)
{
	ended[act->target] |= error == 0;
	return error == 0 ? "done" : error == -EBUSY ? "EBUSY" : fer_last_error();
}

static const char *destruction_result(const struct act *act, int error)
{
	if (error == 0)
		entries[act->target] = NULL;
	return control_result(act, error);
}

const char *destroy(const struct act *act, __rte_unused unsigned int engine)
{
	struct fer_mw *window = container_of(entries[act->target], struct fer_mw, entry);

	return destruction_result(act, act->target > FAST ? fer_mw_destroy(window)
							  : fer_mr_deregister(region_of(act)));
}

const char *try_destroy(const struct act *act, __rte_unused unsigned int engine)
{
	int error;

	while ((error = fer_mr_try_deregister(region_of(act))) == -EINPROGRESS)
		continue;
	return destruction_result(act, error);
}

static const char *reregister(const struct act *act, struct fer_pd *to, uint32_t access)
{
	return control_result(act,
			      fer_mr_reregister(region_of(act), to, moved, PAGE / 2, 0, access));
}

const char *move(const struct act *act, __rte_unused unsigned int engine)
{
	return reregister(act, pd, RIGHTS);
}

const char *forbid_binds(const struct act *act, __rte_unused unsigned int engine)
{
	return reregister(act, pd, RIGHTS & ~FER_ACCESS_BIND);
}

const char *hand_over(const struct act *act, __rte_unused unsigned int engine)
{
	return reregister(act, new_pds[act->tag], RIGHTS);
}

const char *destroy_new_pd(const struct act *act, __rte_unused unsigned int engine)
{
	while (fer_pd_destroy(new_pds[act->tag]) == -EBUSY)
		continue;
	new_pds[act->tag] = NULL;
	/* With its last PD gone, a device may be closed. */
	if (pthread_mutex_trylock(&dev->registry.lock) != 0)
		return "the device is still in use";
	pthread_mutex_unlock(&dev->registry.lock);
	return "done";
}

void stage_open(void)
{
	struct fer_dev_opts opts;

	fer_dev_opts_init(&opts, sizeof(opts));
	opts.engines = MAX_ACTORS;
	cable_create(cable, 1, 1);
	OK(fer_dev_open(&cable[0].link, &opts, &dev));
	keys = &dev->shared.keys;
}

void stage_close(void)
{
	OK(fer_dev_close(dev));
	assert_int_equal(cable_destroy(cable), 0);
}

void keys_create(void)
{
	struct fer_mr *region;
	struct fer_mw *window;

	OK(fer_pd_create(dev, 0, &pd));
	EACH(new_pd, new_pds)
		OK(fer_pd_create(dev, 0, new_pd));
	for (enum target target = PLAIN; target < TARGETS; target++) {
		if (target < FAST)
			OK(fer_mr_register_at(pd, memory[target], PAGE, 0, RIGHTS, &region));
		else if (target == FAST)
			OK(fer_mr_create_fast(pd, 1, PAGE, &region));
		else
			OK(fer_mw_create(pd, target == TYPE_1 ? FER_MW_TYPE_1 : FER_MW_TYPE_2,
					 &window));
		entries[target] = target > FAST ? &window->entry : &region->entry;
		/* A drawn tag that equalled one of ours would change the name of a refusal. */
		if (target >= FAST)
			entries[target]->latest_key &= ~0xffU;
		first_keys[target] = entries[target]->latest_key;
	}
}

void keys_ready(void)
{
	memset(ended, 0, sizeof(ended));
}

static bool is_valid(const struct key_entry *entry)
{
	return entry && (uint32_t)entry->live;
}

static const char *audit_window(const struct key_entry *window)
{
	const struct key_entry *parent = NULL;
	const uint8_t tag = window->live;

	for (enum target target = PLAIN; target <= FAST; target++)
		if (entries[target] == window->parent)
			parent = entries[target];
	if (!is_valid(parent) || !(parent->access & FER_ACCESS_BIND))
		return "a window outlived its region's grant";
	if (window->length != tag || address_of(&window->start) != address_of(&parent->start) + tag)
		return "a window has the wrong range";
	return NULL;
}

static const char *audit_region(const struct key_entry *region)
{
	const uint8_t tag = region->live;
	uint64_t bound = 0;

	for (enum target target = TYPE_1; target < TARGETS; target++)
		bound += is_valid(entries[target]) && entries[target]->parent == region;
	if ((region->live & LIVE_WINDOWS) != bound * LIVE_WINDOW)
		return "a region miscounts its windows";
	if (region->kind == KEY_FAST && is_valid(region) &&
	    (region->length != (uint64_t)PAGE - tag || *(void **)region->map != memory[tag]))
		return "a fast region has the wrong range";
	return NULL;
}

const char *keys_audit(void)
{
	const char *fault = NULL;

	EACH(entry, entries) {
		if (!*entry || fault)
			continue;
		if ((*entry)->live >= LIVE_FROZEN)
			fault = "a key was left in mid-change";
		else if (is_valid(*entry) && (uint32_t)(*entry)->live != (*entry)->latest_key)
			fault = "a key is not the latest";
		else if ((*entry)->kind <= KEY_FAST)
			fault = audit_region(*entry);
		else if (is_valid(*entry))
			fault = audit_window(*entry);
	}
	return fault;
}

void keys_destroy(void)
{
	for (int target = TARGETS - 1; target >= 0; target--)
		if (entries[target])
			assert_string_equal(destroy(&(struct act){.target = target}, 0), "done");
	EACH(new_pd, new_pds)
		if (*new_pd)
			OK(fer_pd_destroy(*new_pd));
	OK(fer_pd_destroy(pd));
}
