/* SPDX-License-Identifier: BSD-3-Clause */
/* rates: what the device moves, whoever drives it. */

#include <poll.h>
#include <unistd.h>

#include "flow.h"

#define LIVE_INTERVAL_NS (NS_PER_SECOND / 2)
#define KEY_INTERVAL_NS (20 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

/* The counters that are used, so that the highest of them sizes a sample. */
static const bool sampled[] __rte_unused = {
	[FER_COUNTER_RX_PACKETS] = true,  [FER_COUNTER_RX_BYTES] = true,
	[FER_COUNTER_TX_PACKETS] = true,  [FER_COUNTER_TX_BYTES] = true,
	[FER_COUNTER_RETRANSMITS] = true,
};

struct sample {
	uint64_t ns;
	uint64_t counters[RTE_DIM(sampled)];
	uint64_t operations;
};

static struct sample take_sample(struct call *call)
{
	struct sample sample = {.operations = flow_totals(call->shell).operations};

	fer_dev_counters(call->dev, sample.counters, RTE_DIM(sample.counters));
	sample.ns = now_ns();
	return sample;
}

static double per_ns(const struct sample *from, const struct sample *to, enum fer_counter counter)
{
	return (double)(to->counters[counter] - from->counters[counter]) /
	       (double)(to->ns - from->ns);
}

static void put_rates(json_t *fields, const struct sample *from, const struct sample *to)
{
	put_real(fields, "tx_gbps", 8 * per_ns(from, to, FER_COUNTER_TX_BYTES));
	put_real(fields, "rx_gbps", 8 * per_ns(from, to, FER_COUNTER_RX_BYTES));
	put_real(fields, "tx_mpps", 1e3 * per_ns(from, to, FER_COUNTER_TX_PACKETS));
	put_real(fields, "rx_mpps", 1e3 * per_ns(from, to, FER_COUNTER_RX_PACKETS));
	put_real(fields, "mops",
		 1e3 * (double)(to->operations - from->operations) / (double)(to->ns - from->ns));
	put_number(fields, "retransmits",
		   to->counters[FER_COUNTER_RETRANSMITS] - from->counters[FER_COUNTER_RETRANSMITS]);
}

static void show_live(FILE *out, const struct sample *from, const struct sample *to)
{
	fprintf(out, ERASE_LINE "tx %.2f Gb/s %.3f Mpps, rx %.2f Gb/s %.3f Mpps (Enter ends)",
		8 * per_ns(from, to, FER_COUNTER_TX_BYTES),
		1e3 * per_ns(from, to, FER_COUNTER_TX_PACKETS),
		8 * per_ns(from, to, FER_COUNTER_RX_BYTES),
		1e3 * per_ns(from, to, FER_COUNTER_RX_PACKETS));
	fflush(out);
}

/* What was typed is left for the prompt. */
static bool line_typed(void)
{
	return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
}

static void rates(struct call *call)
{
	const struct shell_opts *opts = &call->shell->opts;
	bool live = opts->terminal && !opts->json;
	uint64_t deadline = deadline_after(
		call->shell, arg_duration(call, "seconds", live ? INT64_MAX : NS_PER_SECOND));
	struct sample first = take_sample(call), shown = first;

	while (!call->failed && now_ns() < deadline && !(live && line_typed())) {
		keep_waiting(call, RTE_MIN(deadline, now_ns() + KEY_INTERVAL_NS));
		if (live && now_ns() - shown.ns >= LIVE_INTERVAL_NS) {
			struct sample latest = take_sample(call);

			show_live(opts->out, &shown, &latest);
			shown = latest;
		}
	}
	if (live)
		fputs(ERASE_LINE, opts->out);

	struct sample last = take_sample(call);

	put_real(call->reply, "seconds", (double)(last.ns - first.ns) / NS_PER_SECOND);
	put_rates(call->reply, &first, &last);
}

const struct noun rates_noun = SOLE_COMMAND(
	"rates", "[seconds=N]", "Measure payload and packet rates; live on a terminal", rates);
