/* SPDX-License-Identifier: BSD-3-Clause */
/* The shell's state, and the named objects that its commands create. */
#ifndef FERRULE_CLI_OBJECTS_H
#define FERRULE_CLI_OBJECTS_H

#include <sys/queue.h>

#include "command.h"

#define PAGE_BYTES 4096
/* The most that a confined shell allocates or moves at once. */
#define CONFINED_BYTES (256 * 1024)
#define CONFINED_COUNT 1024
/* Set in the IDs of the requests that flows post, and in no others. Each flow has one ID. */
#define FLOW_ID_BIT (UINT64_C(1) << 62)

extern const struct noun dev_noun, engine_noun, address_noun, neighbour_noun, pd_noun, ah_noun,
	cq_noun, mr_noun, mw_noun, wq_noun, table_noun, qp_noun, post_noun, event_noun,
	channel_noun, cm_noun, rping_noun, flow_noun, start_noun, stop_noun, rates_noun,
	counters_noun, capture_noun, doctor_noun, path_noun, show_noun, expect_noun, fails_noun,
	let_noun, sleep_noun, echo_noun, help_noun, quit_noun, exit_noun;

/* Each noun has its own names. A noun that needs more embeds this at the start of a struct. */
struct object {
	TAILQ_ENTRY(object) entry;
	const struct noun *noun;
	char *name;
	union {
		void *handle;
		struct fer_pd *pd;
		struct fer_ah *ah;
		struct fer_cq *cq;
		struct fer_mr *mr;
		struct fer_mw *mw;
		struct fer_wq *wq;
		struct fer_ind_table *table;
		struct fer_qp *qp;
		struct fer_cm_channel *channel;
		struct fer_cm_id *id;
	};
	struct object *domain; /* Its PD, if it has one. */
	json_t *facts;	       /* What was settled at its creation, for `show`. */
	unsigned int flows;    /* That use it. */
	bool lent;	       /* To a traffic lcore, which alone may post to it or reap it. */
};

TAILQ_HEAD(object_list, object);

/* Memory that the shell allocated. It lasts until no region can reach it. */
struct buffer {
	uint8_t *bytes;
	size_t capacity; /* Whole pages. */
	unsigned int users;
	enum {
		MEMORY_DPDK,
		MEMORY_PROCESS,
		MEMORY_EXTERNAL
	} source;
};

/* Some bytes of a buffer. */
struct range {
	struct buffer *buffer;
	uint8_t *start;
	uint64_t length;
};

struct region {
	struct object object; /* No handle while it is not registered. */
	enum {
		REGION_ORDINARY,
		REGION_DMA,
		REGION_FAST,
		REGION_SIGNATURE
	} kind;
	struct range memory; /* Only an ordinary one has more than a length here. */
	uint64_t base;
	uint32_t access;
	uint32_t old_key; /* Once deregistered. */
	uint32_t page_size;
	/* Every buffer that a fast region or signature key was asked to map: any request may have
	 * taken effect. */
	struct buffer **mapped;
	size_t mapped_count;
};

struct window {
	struct object object;
	uint64_t base, length; /* As the latest bind asked. */
};

struct completion_queue {
	struct object object;
	unsigned int engine;
	uint64_t promised; /* Entries that running flows may fill. */
	/* Reaped by a traffic lcore but not its own, and kept for `cq poll`. */
	struct fer_wc *held;
	size_t held_count, held_next;
	bool listed; /* Among the shell's `holders`. */
	LIST_ENTRY(completion_queue) entry;
};

/* A QP or a WQ. */
struct queue {
	struct object object;
	struct completion_queue *send_cq, *recv_cq; /* NULL where it has none. */
	/* The page lists and signatures of mappings that may still be posted. */
	void **mappings;
	size_t mapping_count;
};

struct variable {
	struct object object;
	uint64_t value;
};

enum poller {
	POLLER_SHELL,
	POLLER_SERVICE,
	POLLER_TRAFFIC,
};

struct engine {
	struct fer_engine *handle;
	enum poller poller;
	unsigned int lcore; /* Of its service. */
	int fd;		    /* Negative if it cannot wake the shell. */
};

struct shell {
	struct shell_opts opts;
	struct object_list objects; /* Oldest first. */
	void *by_name, *by_handle;  /* Trees of tsearch(). */
	size_t object_count;

	struct engine *engines;
	unsigned int engine_count;
	struct pollfd *fds; /* Room for each engine's and one more. */
	uint64_t last_work_ns;

	json_t *last_reply;
	json_t *error;
	json_t *events;
	uint64_t lines;
	uint64_t next_request_id;
	bool quit;

	/* Served in the background. */
	LIST_HEAD(, channel) channels;
	LIST_HEAD(, ping) pings;

	struct traffic *traffic;
	uint64_t flows_made;
	LIST_HEAD(, completion_queue) holders; /* The CQs that may have held completions. */
	json_t *capture_file;		       /* NULL while none is being written. */
	uint64_t capture_flush_ns;
};

#define OBJECT_FOREACH(object, shell, of_noun)          \
	TAILQ_FOREACH(object, &(shell)->objects, entry) \
		if ((object)->noun == (of_noun))

/* objects.c */

struct object *object_find(struct shell *shell, const struct noun *noun, const char *name);
struct object *object_by_handle(struct shell *shell, void *handle);

/* These fail the call if there is no such object, and give NULL if the argument is absent. */
void *named_object(struct call *call, const struct noun *noun, const char *name);
void *arg_object(struct call *call, const char *key, const struct noun *noun);
const char *first_name(const struct call *call);
/* The object of the call's own noun that its first argument names. */
void *subject(struct call *call);
/* Fails the call if the object is lent. True if the call may go on. */
bool available(struct call *call, const struct object *object);

/* The same, while any traffic runs: its lcores may hold completions that name any queue. */
bool traffic_stopped(struct call *call);

/*
 * Creation: object_new() names it after the first argument, or gives NULL if the call has failed.
 * object_keep() then takes the library's result, and either replies with the object or frees it.
 */
void *object_new(struct call *call);
bool object_keep(struct call *call, struct object *object, int result);
/* The same in two steps, for objects that no command asked for. */
void *object_alloc(const struct noun *noun, const char *name);
void object_insert(struct shell *shell, struct object *object);
void object_set_handle(struct shell *shell, struct object *object, void *handle);

void object_describe(struct object *object, json_t *fields);
/* Returns the library's result. */
int object_destroy(struct shell *shell, struct object *object);
void objects_destroy_all(struct shell *shell);

/* Handlers that suit any noun with objects. */
void run_info(struct call *call);
void run_destroy(struct call *call);
void run_destroy_queue(struct call *call);

/* memory.c */

/* Zeroed, at the start of a page. Fails the call and gives NULL if it cannot be had. */
struct buffer *buffer_create(struct call *call, uint64_t length, unsigned int source);
struct buffer *buffer_hold(struct buffer *buffer);
void buffer_drop(struct buffer *buffer);
bool buffer_holds(const struct buffer *buffer, uint64_t addr, uint64_t length);
/* Whether these addresses are the shell's own to read. */
bool shell_owns(struct shell *shell, uint64_t addr, uint64_t length);

/* Fails the call unless the bytes lie in the region's memory. A length of REST means just that. */
#define REST UINT64_MAX
struct range region_range(struct call *call, struct region *region, uint64_t offset,
			  uint64_t length);

/* places.c: addresses and keys, by number or by name. Each cuts its text in place. */

bool is_number(const char *text);
/* MR[+OFFSET][:LEN] */
struct region *parse_slice(struct call *call, char *text, uint64_t *offset, uint64_t *length);
struct range parse_range(struct call *call, char *text);
/* `domain` is the PD that the word "dma" refers to. */
uint32_t parse_key(struct call *call, char *text, const struct object *domain);
uint32_t region_key(const struct region *region);
void parse_remote(struct call *call, char *text, struct fer_remote *remote);

#define MAX_SGES UINT8_MAX
/* Reads every sge=, and returns how many. Inline data is named by its virtual address. */
unsigned int arg_sges(struct call *call, const struct object *domain, bool is_inline,
		      struct fer_sge sges[MAX_SGES]);

/* Each noun's services to the others. */

/* A QP number, or the name of one of the shell's QPs. */
uint32_t arg_qpn(struct call *call, const char *key);
struct fer_qp_info qp_query(const struct object *qp);
#define DATAGRAM_USAGE "[ah=AH] [qpn=N|QP] [qkey=N]"
void arg_datagram(struct call *call, const struct object *qp, struct fer_send_wr *wr);
/* NULL, after failing the call, for a region without a key. */
struct region *registered(struct call *call, struct region *region);
void region_keep_mapped(struct region *region, struct buffer *buffer);
/* One block, with its list, which the caller frees. */
struct fer_signature *arg_signature(struct call *call, struct region *key);
void cq_hold(struct completion_queue *cq, const struct fer_wc *wc);
/* Takes a CQ back from a traffic lcore. */
void cq_reclaim(struct shell *shell, struct completion_queue *cq);
/* Drops the held completions of a queue that was destroyed or reset. */
void cqs_forget(struct shell *shell, const struct object *queue);
void queue_forget_mappings(struct queue *qp);
struct queue *named_queue(struct call *call, const char *name);
int queue_post_recv(struct queue *queue, const struct fer_recv_wr *wrs, unsigned int count);
/* Drops the events about an object from an inbox. */
void events_forget(json_t *inbox, const struct object *object);
/* An idle worker lcore, or RTE_MAX_LCORE after failing the call. */
unsigned int idle_lcore(struct call *call);

void list_addresses(struct call *call);
/* Fills in the entry that has this address and VLAN. False if there is none. */
bool neighbour_find(struct fer_dev *dev, struct fer_neighbour *wanted);
bool can_show(const struct noun *noun);

/* Background work, between polls. The first returns whether there was any. */
bool channels_serve(struct shell *shell);
void pings_serve(struct shell *shell);
void capture_serve(struct shell *shell, uint64_t now);

/* On the way out. */
void traffic_abandon(struct shell *shell);
void services_stop(struct shell *shell);
bool capture_finish(struct shell *shell);

#endif
