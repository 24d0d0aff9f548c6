/* SPDX-License-Identifier: BSD-3-Clause */
/* Random lives of keys, compared step by step with a small model of the rules. */
#include "unit.h"

/* The model gives every reason for a refusal; the stack may report any one of them. */
#define WHEN(condition, cause) ((condition) ? UINT64_C(1) << FER_COUNTER_##cause : 0)

enum {
	PDS = 3,
	LANES = 4,
	NO_LANE = -1,
	KEYS = 10,
	PAGES = 4
};

enum kind {
	PLAIN,
	DMA,
	FAST,
	WINDOW_1,
	WINDOW_2,
	GONE
};

struct key {
	enum kind kind;
	void *handle;
	uint32_t value, access;
	int pd, lane;
	bool valid;
	struct span span;
	void *pages[PAGES];
	const struct key *parent;
};

static const uint32_t pd_flags[PDS] = {0, FER_PD_PRIVILEGED,
				       FER_PD_PRIVILEGED | FER_PD_UNSAFE_GLOBAL_RKEY};
static struct fer_pd *pds[PDS];
static struct fer_qp *lanes[LANES][2];
static struct key keys[KEYS];
static uint64_t seed, outcomes[64], type_2_grants, type_2_resets;
static int lane, pd;

static uint32_t below(uint32_t limit)
{
	return draw(&seed) % limit;
}

static bool rarely(void)
{
	return below(10) == 0;
}

static bool is_window(const struct key *key)
{
	return key->kind == WINDOW_1 || key->kind == WINDOW_2;
}

static bool has_windows(const struct key *key)
{
	EACH(window, keys)
		if (is_window(window) && window->valid && window->parent == key)
			return true;
	return false;
}

/* Mostly a key for which the step can succeed. */
static struct key *pick(unsigned int kinds, bool valid)
{
	struct key *key;
	int tries = rarely() ? 1 : 30;

	do
		key = &keys[below(KEYS)];
	while (--tries && !(kinds >> key->kind & 1 && key->pd == pd && key->valid == valid));
	return key;
}

static uint32_t random_rights(void)
{
	const uint32_t access = ALL_RIGHTS & (draw(&seed) | draw(&seed) << 1);

	return access & (FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_ATOMIC)
		       ? access | FER_ACCESS_LOCAL_WRITE
		       : access;
}

/* Some bytes near a key's range, with the edges favoured. Multiples of 8 suit atomics. */
static struct span random_part(const struct key *key, uint32_t grain, bool *outside)
{
	struct span part = key->span;
	const int64_t length = grain == 8 ? 8 : 1 + below(part.length + 1);
	const int64_t room = part.length - length;
	const int64_t offsets[] = {0, room, below(RTE_MAX(room, 0) + 1), -(int64_t)grain,
				   room + grain};
	const int64_t offset = offsets[below(rarely() ? 5 : 3)] / grain * grain;

	*outside = offset < 0 || offset > room;
	part.addr += offset;
	part.offset += offset;
	part.bytes = part.bytes ? part.bytes + offset : NULL;
	part.length = length;
	return part;
}

static uint64_t liveness(const struct key *key, uint32_t value)
{
	return WHEN(key->kind == GONE || value != key->value, KEY_UNKNOWN) |
	       WHEN(!key->valid, KEY_STATE) | WHEN(key->pd != pd, KEY_PD);
}

/* Its type 2 windows stay bound, but no QP can use them. */
static void reset_lane(void)
{
	EACH(key, keys)
		if (key->lane == lane)
			key->lane = NO_LANE;
}

/* Returns whether the step took effect. After a refusal, the lane has been reconnected. */
static bool compare(uint32_t outcome, uint64_t reasons)
{
	if (outcome ? !(reasons >> outcome & 1) : reasons != 0)
		fail_msg("the stack says %s; the model's reasons are %#llx",
			 outcome ? fer_counter_name(outcome) : "yes", (unsigned long long)reasons);
	outcomes[outcome]++;
	if (outcome)
		reset_lane();
	return outcome == 0;
}

static void random_range(struct key *key)
{
	key->span = span_at(b.mem + 8 * below(2000), 8 + below(2 * MTU), 0);
	key->span.addr = below(2) ? key->span.addr : 8 * below(3);
	key->access = random_rights();
	key->pd = pd;
}

static void create(struct key *key)
{
	*key = (struct key){.kind = below(GONE)};
	random_range(key);
	if (key->kind == DMA && pd_flags[pd]) {
		key->access &= pd == 2 ? ~FER_ACCESS_BIND & ~FER_ACCESS_REMOTE_ATOMIC
				       : FER_ACCESS_LOCAL_WRITE;
		key->span.addr = VA(key->span.bytes);
		key->handle = new_dma_region(b.pd, key->access);
	} else if (key->kind <= DMA) {
		key->kind = PLAIN;
		key->access = ALL_RIGHTS;
		key->handle =
			new_region_at(b.pd, key->span.bytes, key->span.length, key->span.addr);
	} else if (key->kind == FAST) {
		key->handle = new_fast_region(b.pd, PAGES, PAGE);
	} else {
		key->handle =
			new_window(b.pd, key->kind == WINDOW_1 ? FER_MW_TYPE_1 : FER_MW_TYPE_2);
	}
	key->valid = key->kind <= DMA;
	key->value = is_window(key) ? fer_mw_rkey(key->handle) : fer_mr_lkey(key->handle);
}

static void step_create_or_destroy(void)
{
	struct key *key = &keys[below(KEYS)];

	if (key->kind == GONE) {
		create(key);
	} else if (below(3) == 0) {
		assert_int_equal(destroy(key->handle), has_windows(key) ? -EBUSY : 0);
		key->kind = has_windows(key) ? key->kind : GONE;
		key->valid &= key->kind != GONE;
	}
}

static void step_reregister(void)
{
	struct key *key = &keys[below(KEYS)], changed = *key;

	if (key->kind != PLAIN)
		return;
	random_range(&changed);
	assert_int_equal(fer_mr_reregister(key->handle, b.pd, changed.span.bytes,
					   changed.span.length, changed.span.addr, changed.access),
			 has_windows(key) ? -EBUSY : 0);
	if (!has_windows(key))
		*key = changed;
}

static uint64_t target_reasons(const struct key *key, bool right_kind)
{
	return WHEN(key->kind == GONE, KEY_UNKNOWN) | WHEN(key->pd != pd, KEY_PD) |
	       WHEN(!right_kind, KEY_KIND);
}

static void step_map(void)
{
	struct key *key = pick(1 << FAST, false);
	void *pages[PAGES];
	const uint32_t offset = 8 * below(PAGE / 8), length = 8 + below(PAGES * PAGE - 8);
	const struct fer_fast_reg mapping = {
		pages, 8 * below(3), length, key->value ^ below(3), random_rights(), PAGES, offset};

	for (size_t i = 0, first = below(40); i < PAGES; i++)
		pages[i] = b.mem + (first + 7 * i) % 40 * PAGE;
	if (!compare(try_fast_reg(mapping),
		     target_reasons(key, key->kind == FAST) | WHEN(key->valid, KEY_STATE) |
			     WHEN(offset + length > PAGES * PAGE, BAD_PAGE_LIST)))
		return;
	memcpy(key->pages, pages, sizeof(pages));
	key->span = (struct span){mapping.base, length, 0, NULL, key->pages, offset};
	key->value = mapping.key;
	key->access = mapping.access;
	key->valid = true;
}

static void step_bind(void)
{
	struct key *window = pick(1 << WINDOW_1 | 1 << WINDOW_2, below(3) == 0);
	const struct key *region = pick(1 << PLAIN | 1 << FAST, true);
	const bool revokes = window->kind == WINDOW_1 && rarely();
	bool outside;
	struct span part = random_part(region, 8, &outside);
	const int64_t rest = region->span.length - (part.addr - region->span.addr);

	part.length = revokes ? 0 : outside ? 8 : 8 + below(rest - 7);

	const struct fer_bind bind = {
		part.addr, part.length, window->value ^ below(3), region->value ^ rarely(),
		(random_rights() & REMOTE_RIGHTS) | (below(2) ? FER_ACCESS_ZERO_BASED : 0)};
	const uint32_t need = bind.access & (FER_ACCESS_REMOTE_WRITE | FER_ACCESS_REMOTE_ATOMIC)
				      ? FER_ACCESS_BIND | FER_ACCESS_LOCAL_WRITE
				      : FER_ACCESS_BIND;
	const uint64_t of_region = liveness(region, bind.lkey) | WHEN(is_window(region), KEY_KIND) |
				   WHEN(need & ~region->access, KEY_RIGHTS) |
				   WHEN(outside, KEY_RANGE);

	if (!compare(try_bind(bind),
		     target_reasons(window, is_window(window)) | (revokes ? 0 : of_region) |
			     WHEN(window->kind == WINDOW_2 && window->valid, KEY_STATE)))
		return;
	part.addr = bind.access & FER_ACCESS_ZERO_BASED ? 0 : part.addr;
	window->span = revokes ? window->span : part;
	window->value = bind.rkey;
	window->access = bind.access;
	window->parent = region;
	window->lane = lane;
	window->valid = !revokes;
}

static void step_invalidate(void)
{
	struct key *key = pick(1 << FAST | 1 << WINDOW_2, true);
	const uint32_t value = key->value ^ rarely();

	if (compare(below(2) ? try_invalidate(value) : try_send_invalidate(value),
		    liveness(key, value) | WHEN(has_windows(key), KEY_BUSY) |
			    WHEN(key->kind != FAST && key->kind != WINDOW_2, KEY_KIND)))
		key->valid = false;
}

static uint32_t right_for(enum use use)
{
	return use == SOURCE	    ? 0
	       : use == PEER_READ   ? FER_ACCESS_REMOTE_READ
	       : use == PEER_WRITE  ? FER_ACCESS_REMOTE_WRITE
	       : use == PEER_ATOMIC ? FER_ACCESS_REMOTE_ATOMIC
				    : FER_ACCESS_LOCAL_WRITE;
}

static void step_use(void)
{
	const struct key *key = pick(below(2) ? 1 << WINDOW_1 | 1 << WINDOW_2 : ~0U, true);
	const enum use use = is_window(key) && !rarely() ? PEER_READ << below(3) : 1 << below(7);
	const bool local = use < PEER_READ;
	bool outside;
	struct span span = random_part(key, use & (ATOMIC_INTO | PEER_ATOMIC) ? 8 : 1, &outside);

	span.key = key->value ^ rarely();

	const uint64_t reasons = liveness(key, span.key) | WHEN(local && is_window(key), KEY_KIND) |
				 WHEN(key->kind == WINDOW_2 && key->lane != lane, KEY_QP) |
				 WHEN(right_for(use) & ~key->access, KEY_RIGHTS) |
				 WHEN(outside && key->kind != DMA, KEY_RANGE);

	type_2_resets += key->lane == NO_LANE && reasons == WHEN(true, KEY_QP);
	compare(try_use(use, reasons ? (struct span){span.addr, span.length, span.key} : span),
		reasons);
	type_2_grants += key->kind == WINDOW_2 && !reasons;
}

static void step_use_key_0(void)
{
	const enum use use = 1 << below(7);
	const uint32_t flag = use < PEER_READ ? FER_PD_PRIVILEGED : FER_PD_UNSAFE_GLOBAL_RKEY;
	uint64_t stack = 0;
	const bool outside = rarely();

	compare(try_use(use, span_at(outside ? (void *)&stack : b.mem + 8 * below(99), 8, 0)),
		WHEN(!(pd_flags[pd] & flag), KEY_PRIVILEGE) | WHEN(use == PEER_ATOMIC, KEY_RIGHTS) |
			WHEN(outside, KEY_RANGE));
}

static void enter_lane(int next)
{
	lane = next;
	pd = lane % PDS;
	b.pd = pds[pd];
	a.qp = lanes[lane][0];
	b.qp = lanes[lane][1];
}

static void begin(void)
{
	pair_reopen(1, FER_DMA_KEY_DEVICE);
	for (int i = 0; i < LANES; i++) {
		b.pd = i < PDS ? pds[i] = new_pd(&b, pd_flags[i]) : pds[i % PDS];
		new_pair(FER_QP_RC);
		lanes[i][0] = a.qp;
		lanes[i][1] = b.qp;
	}
	enter_lane(seed % LANES);
	EACH(key, keys)
		create(key);
}

TEST(random_sequences_match_the_model)
{
	static void (*const steps[])(void) = {
		step_create_or_destroy, step_reregister, step_map, step_bind, step_bind,
		step_invalidate,	step_use,	 step_use, step_use,  step_use_key_0,
	};

	for (uint64_t run = 0; run < 40; run++) {
		seed = run;
		begin();
		for (int step = 0; step < 300; step++) {
			if (rarely())
				enter_lane(below(2) ? run % LANES : below(LANES));
			steps[below(RTE_DIM(steps))]();
		}
	}

	/* The runs are varied enough to meet every outcome often. */
	assert_in_range(outcomes[0], 2000, UINT32_MAX);
	assert_in_range(type_2_grants, 10, UINT32_MAX);
	assert_in_range(type_2_resets, 10, UINT32_MAX);
	for (int cause = FER_COUNTER_KEY_UNKNOWN; cause <= FER_COUNTER_BAD_PAGE_LIST; cause++)
		assert_in_range(outcomes[cause], 10, UINT32_MAX);
}
