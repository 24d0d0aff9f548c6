/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Starts the EAL and the device at the program's first need. Both happen on a thread of our own,
 * which becomes the main lcore and then the engine's service; so the EAL pins none of the program's
 * threads, and its own inherit a full signal mask.
 */

#include <err.h>
#include <semaphore.h>
#include <time.h>
#include <unistd.h>

#include "guest/guest.h"
#include "objects.h"
#include "support/eal.h"

/* Queues come from the EAL's heap, which on ordinary pages cannot grow. */
#define HEAP_HEADROOM ((size_t)448 << 20)
#define EXIT_WAIT_SECONDS 2
#define CARRIER_STEP_US 10000
#define NIC_CARRIER_STEPS 1000
#define VIRTUAL_CARRIER_STEPS 50

void __lsan_disable(void) __attribute__((weak));
void __lsan_enable(void) __attribute__((weak));

struct settings compat_settings;
bool compat_is_fork;

static struct compat_devices devices;

static struct {
	pthread_once_t once;
	pthread_t thread;
	sem_t opened;
	int error;
	atomic_bool running;
} service = {.once = PTHREAD_ONCE_INIT};

static _Thread_local bool is_service_thread;

static struct app_args eal_args(struct settings *settings)
{
	return (struct app_args){
		.eal_argc = settings->eal_count,
		.eal_argv = settings->eal_words,
		.argc = 1,
		.argv = &program_invocation_short_name,
	};
}

static int open_device(const struct app_args *args, const struct app_net *net,
		       struct compat_device *device)
{
	struct fer_port_opts port;

	fer_port_opts_init(&port, sizeof(port));
	port.rx_interrupts = compat_settings.sleep_after_us != FER_NEVER_SLEEP;

	int err = app_device_open(args, net, &port, NULL, &device->dev);

	if (err == -ENODEV && app_names_pci(args))
		warnx("an mlx4 or mlx5 NIC cannot be the port: it needs the system's libibverbs");
	if (err)
		return err;
	device->engine = fer_dev_engine(device->dev, 0);
	device->address_count =
		fer_dev_addresses(device->dev, device->addresses, APP_MAX_ADDRESSES);
	return fer_dev_query(device->dev, &device->limits, sizeof(device->limits));
}

static int open_devices(void)
{
	struct settings *settings = &compat_settings;
	int err = settings_import(settings);
	struct app_eal_defaults defaults = {
		.headroom = HEAP_HEADROOM,
		.quiet = !settings->verbose,
		.keep_stdout = true,
	};
	const struct app_args args = eal_args(settings);

	if (err == 0)
		err = -pages_start();
	if (err == 0)
		err = -guest_confine_dpdk();
	if (err == 0)
		err = app_eal_init(&args, &defaults);
	for (unsigned int i = 0; i < settings->net_count && err == 0; i++) {
		err = open_device(&args, &settings->nets[i], &devices.at[i]);
		devices.count += err == 0;
	}
	return err;
}

static void *serve(void *unused)
{
	struct fer_service_opts opts;

	is_service_thread = true;

	/* The device is never closed, and a leak checker cannot follow pointers in DPDK's heap. */
	if (__lsan_disable != NULL)
		__lsan_disable();

	int err = open_devices();

	if (__lsan_enable != NULL)
		__lsan_enable();
	service.error = -err;
	service.running = err == 0;
	sem_post(&service.opened);
	if (err)
		return unused;

	fer_service_opts_init(&opts, sizeof(opts));
	opts.sleep_after_us = compat_settings.sleep_after_us;
	if (fer_engine_run(devices.at[0].engine, &opts) != 0)
		warnx("the service lcore cannot run: %s", fer_last_error());
	service.running = false;
	return unused;
}

/* A NIC takes seconds to get its carrier, and programs give up on a port that is not active. */
static void await_carrier(const struct compat_device *device)
{
	const struct app_args args = eal_args(&compat_settings);
	int steps = app_names_pci(&args) ? NIC_CARRIER_STEPS : VIRTUAL_CARRIER_STEPS;
	struct fer_dev_info info = device->limits;

	while (!info.link_up && steps-- > 0) {
		usleep(CARRIER_STEP_US);
		fer_dev_query(device->dev, &info, sizeof(info));
	}
}

static void note_fork(void)
{
	compat_is_fork = true;
}

static void start(void)
{
	sem_init(&service.opened, 0, 0);

	int err = pthread_atfork(NULL, NULL, note_fork);

	if (err == 0)
		err = start_quiet_thread(&service.thread, "ferrule-service", serve, NULL);
	if (err) {
		service.error = err;
		return;
	}
	while (sem_wait(&service.opened) != 0)
		;
	for (unsigned int i = 0; i < devices.count && service.error == 0; i++) {
		await_carrier(&devices.at[i]);
		service.error = async_start(&devices.at[i]);
	}
}

static void *stop_service(void *unused)
{
	compat_watchers_stop();
	/* A program that exits at once can get here before the service has begun. */
	while (service.running && fer_engine_stop(devices.at[0].engine) == -ESRCH)
		sched_yield();
	pthread_join(service.thread, NULL);
	return unused;
}

/*
 * Stopping sends the last acknowledgements and CM messages. The wait is bounded, since exit() may
 * come from a signal handler that interrupted a call.
 */
__attribute__((destructor)) static void stop(void)
{
	struct timespec deadline;
	pthread_t stopper;

	if (!service.running || compat_is_fork || is_service_thread ||
	    start_quiet_thread(&stopper, "ferrule-stop", stop_service, NULL) != 0)
		return;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += EXIT_WAIT_SECONDS;
	pthread_timedjoin_np(stopper, NULL, &deadline);
}

const struct compat_devices *compat_devices(void)
{
	/* Some of DPDK's drivers look for their NICs through libibverbs, which is now us. */
	if (is_service_thread) {
		warnx("a DPDK driver that needs the system's libibverbs cannot run on Ferrule's");
		return fail_to_create(NULL, ENOSYS);
	}
	if (refused_in_fork())
		return NULL;

	int cancel_state;

	/* A cancelled start would be run again, and the EAL starts only once. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_once(&service.once, start);
	pthread_setcancelstate(cancel_state, NULL);
	return service.error ? fail_to_create(NULL, service.error) : &devices;
}

__rte_cold void compat_refuse_fork(void)
{
	static atomic_bool said;

	if (!atomic_exchange(&said, true))
		warnx("the RDMA device stays with the process that opened it: fork before that");
	errno = EOPNOTSUPP;
}

int compat_result(int result)
{
	if (result >= 0)
		return 0;
	if (compat_settings.verbose)
		warnx("%s", fer_last_error());
	return fail(-result);
}
