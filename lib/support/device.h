/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens a device on the port that the EAL options name, with the addresses that the user gave. */
#ifndef FERRULE_COMMON_DEVICE_H
#define FERRULE_COMMON_DEVICE_H

#include <getopt.h>

#include <ferrule/ferrule.h>

#include "args.h"
#include "classes.h"

#define APP_MAX_ADDRESSES 16
#define APP_LOOPBACK_ADDRESS "127.0.0.1/8"

/* Clear of characters and of a program's own values from 256 up. */
enum app_net_option {
	APP_OPTION_IP = 0x1000,
	APP_OPTION_GATEWAY,
	APP_OPTION_VLAN,
	APP_OPTION_PORT,
	APP_OPTION_NET,
	APP_OPTION_HOLD,
	APP_OPTION_KERNEL_INTERFACE,
	APP_OPTION_PAUSE,
	APP_OPTION_PFC,
	APP_OPTION_CNP_DSCP,
	APP_OPTION_DSCP_PRIORITY,
	APP_OPTION_NETDEV,
};

/* clang-format off */
/* Rows for a getopt_long() table. */
#define APP_NET_OPTIONS \
	{"ip", required_argument, NULL, APP_OPTION_IP}, \
	{"gateway", required_argument, NULL, APP_OPTION_GATEWAY}, \
	{"vlan", required_argument, NULL, APP_OPTION_VLAN}, \
	{"cnp-dscp", required_argument, NULL, APP_OPTION_CNP_DSCP}, \
	{"dscp-priority", required_argument, NULL, APP_OPTION_DSCP_PRIORITY}, \
	{"net", required_argument, NULL, APP_OPTION_NET}, \
	{"netdev", required_argument, NULL, APP_OPTION_NETDEV}, \
	{"port", required_argument, NULL, APP_OPTION_PORT}, \
	{"kernel-interface", required_argument, NULL, APP_OPTION_KERNEL_INTERFACE}, \
	{"pause", required_argument, NULL, APP_OPTION_PAUSE}, \
	{"pfc", required_argument, NULL, APP_OPTION_PFC}, \
	{"hold", required_argument, NULL, APP_OPTION_HOLD}

#define APP_NET_USAGE \
	"  --hold SIZE          each engine's memory for packets that come early (8M)\n" \
	"  --pause MODE         the port's pause frames: off, rx, tx or on\n" \
	"  --pfc PRIORITY,...   priority flow control on the port, such as 3\n" \
	"  --cnp-dscp DSCP      the class of congestion notifications (the connection's)\n" \
	"  --dscp-priority MAP  VLAN priorities by DSCP, such as 26:3,48:6\n" \
	"  --net NAME           join your local network of that name; needs no port or --ip\n" \
	"  --netdev INTERFACE   run beside the kernel on that interface, with its addresses\n" \
	"  --ip ADDRESS/LENGTH  an address of the device; may be repeated\n" \
	"  --gateway ADDRESS    the next hop of the addresses before it\n" \
	"  --vlan ID            the VLAN of the addresses before it\n" \
	"  --kernel-interface NAME\n" \
	"                       make an interface by which the kernel shares the port\n" \
	"  --port NAME          which port, if the EAL options name several\n"
/* clang-format on */

/*
 * Start from all zeros. An address takes the first --vlan after it, or else the last before it; and
 * the same for a --gateway of its family. So a lone one applies to all, wherever it stands.
 */
struct app_net {
	struct fer_address addresses[APP_MAX_ADDRESSES];
	unsigned int count;
	const char *port;
	const char *kernel_interface;
	const char *network;
	const char *netdev;
	bool has_hold;
	uint32_t hold_kib;
	enum fer_pause pause;
	uint32_t pfc;
	struct app_classes classes;
	/* The latest values, and how many addresses have theirs for good. IPv6, then IPv4. */
	struct fer_ip gateway[2];
	unsigned int gateway_settled[2];
	uint16_t vlan;
	unsigned int vlan_settled;
};

/*
 * Takes what getopt_long() returned. Returns 0, -ENOENT if it is none of these options, or -EINVAL
 * after printing what is wrong with the value, which has to outlive net.
 */
int app_net_option(struct app_net *net, int option, const char *value);

/* After the last option: refuses those that conflict, and a gateway or VLAN with no address. */
int app_net_check(const struct app_net *net);

/* Replaces a device's `hold_kib`, if --hold was given. */
void app_net_set_hold(const struct app_net *net, uint32_t *hold_kib);

static inline bool app_net_has_flow_control(const struct app_net *net)
{
	return net->pause != FER_PAUSE_UNCHANGED || net->pfc != 0;
}

/* Whether --net or --netdev takes the place of a port. Neither needs hugepages. */
static inline bool app_net_is_portless(const struct app_net *net)
{
	return net->network != NULL || net->netdev != NULL;
}

/* Whether the EAL options name a port, with -a, -b or --vdev. */
bool app_names_port(const struct app_args *args);

/* Whether the device can reach any other: through a port, a local network or an interface. */
bool app_has_peers(const struct app_args *args, const struct app_net *net);

/*
 * After app_eal_init(): opens a device on the named port and gives it the addresses and any kernel
 * interface. With no port named it is a loopback device, by default at APP_LOOPBACK_ADDRESS. Either
 * options may be NULL; `steer_flows` is always on, and `isolate_roce` with a kernel interface.
 * Returns 0, or a negative errno value after printing the cause.
 */
int app_device_open(const struct app_args *args, const struct app_net *net,
		    const struct fer_port_opts *port_opts, const struct fer_dev_opts *dev_opts,
		    struct fer_dev **dev);

#endif
