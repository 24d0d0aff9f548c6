/* SPDX-License-Identifier: BSD-3-Clause */
/* ferrule-perf: measures block I/O, bandwidth, message rate and latency, and checks the data. */
#include "run.h"

const struct workload *const workloads[] = {
	&write_bw,   &read_bw, &send_bw,   &write_lat, &read_lat, &send_lat,
	&atomic_lat, &reg_mr,  &conn_rate, &qp_memory, &io_read,  &io_write,
};
const unsigned int workload_count = RTE_DIM(workloads);

static int run_on(struct rig *rig)
{
	const struct options *options = rig->options;

	if (options->listen)
		return run_listener(rig);
	return options->connect ? run_client(rig, &options->server, NULL) : run_local(rig);
}

int main(int argc, char **argv)
{
	static int (*const open_rig[])(struct rig *, const struct options *) = {
		[LINK_RING] = ring_open,
		[LINK_LOOPBACK] = loopback_open,
		[LINK_SIM] = simulation_open,
		[LINK_PORT] = port_open,
	};
	struct options options;
	struct rig rig;
	int status;

	options_parse(argc, argv, &options);
	interrupt_on(SIGINT);
	interrupt_on(SIGTERM);
	if (options.workload != NULL && options.workload->run_alone != NULL)
		return options.workload->run_alone(&options);
	if (options.link == LINK_MEMIF)
		return run_memif(&options);
	if (options.link == LINK_TCP)
		return run_tcp(&options);
	status = open_rig[options.link](&rig, &options) == 0 ? run_on(&rig) : APP_EXIT_FAILURE;
	rig_close(&rig);
	return status;
}
