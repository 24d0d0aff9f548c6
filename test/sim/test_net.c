/* SPDX-License-Identifier: BSD-3-Clause */
/* Addresses, routes, ARP, neighbour discovery and ping. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/device.h"
#include "rig/net_frames.h"

static const uint8_t stranger_mac[6] = {2, 0, 0, 0, 9, 9}, other_mac[6] = {2, 0, 0, 0, 7, 7};
static const uint8_t broadcast[6] = {255, 255, 255, 255, 255, 255};
static const uint8_t our_mac[6] = {2, 0, 0, 0, 0, 1};

static struct rig rig;
static struct host *const us = &rig.hosts[0], *const peer = &rig.hosts[1];

static int set_up(void **state __rte_unused)
{
	rig_open(&rig, NULL);
	rig_add(&rig, NULL, 4096);
	rig_add(&rig, NULL, 4096);
	sim_run(rig.sim, 2 * SIM_S);
	tap_start(ALL_FRAMES);
	return 0;
}

static int tear_down(void **state __rte_unused)
{
	rig_close(&rig);
	return 0;
}

static int try_address(struct host *host, const char *text, const char *gateway, uint16_t vlan)
{
	struct fer_address address;

	OK(fer_address_parse(text, &address));
	if (gateway)
		address.gateway = ip(gateway);
	address.vlan = vlan;
	return fer_dev_add_address(host->dev, &address);
}

/* Also lets the announcements pass. */
static void add_address(struct host *host, const char *text, const char *gateway, uint16_t vlan)
{
	OK(try_address(host, text, gateway, vlan));
	sim_run(rig.sim, 2 * SIM_S);
	tap_start(ALL_FRAMES);
}

static struct fer_ah *route_to(const char *address)
{
	struct fer_ah *ah;

	OK(fer_ah_create(us->pd, &(struct fer_path){.peer = ip(address)}, &ah));
	return ah;
}

static int neighbour_count(void)
{
	return fer_dev_neighbours(us->dev, NULL, 0);
}

static void expect_neighbour(const char *address, enum fer_neighbour_state state,
			     const uint8_t *mac)
{
	static struct fer_neighbour all[1024];
	const struct fer_ip wanted = ip(address);

	for (int i = fer_dev_neighbours(us->dev, all, RTE_DIM(all)); i-- > 0;) {
		if (memcmp(&all[i].ip, &wanted, sizeof(wanted)) == 0) {
			assert_string_equal(fer_neighbour_state_name(all[i].state),
					    fer_neighbour_state_name(state));
			assert_memory_equal(all[i].mac, mac ? mac : (uint8_t[6]){0}, 6);
			return;
		}
	}
	FAILED("%s is not a neighbour", address);
}

static void receive(struct frame frame)
{
	inject_frame(us, frame.bytes, frame.length);
}

/* Just this has been sent since the last time. */
static void expect_sent(struct frame frame)
{
	sim_settle(rig.sim);
	assert_int_equal(wire.count, 1);
	assert_int_equal(wire.log[0].length, RTE_MAX(frame.length, 60U));
	assert_memory_equal(wire.log[0].bytes, frame.bytes, wire.log[0].length);
	tap_start(ALL_FRAMES);
}

static void expect_ignored(struct frame frame)
{
	const int neighbours = neighbour_count();

	receive(frame);
	assert_int_equal(wire.count, 0);
	assert_int_equal(neighbour_count(), neighbours);
}

static const struct party us4 = {our_mac, "10.0.0.1"}, stranger4 = {stranger_mac, "10.0.9.9"};
static const struct party us6 = {our_mac, "fd00::1"}, stranger6 = {stranger_mac, "fd00::ab:9999"};
static const struct party who_is_us4 = {broadcast, "10.0.0.1"};
static const struct party who_is_us6 = {(const uint8_t[]){0x33, 0x33, 0xff, 0, 0, 1},
					"ff02::1:ff00:1"};
static const struct party all_nodes = {(const uint8_t[]){0x33, 0x33, 0, 0, 0, 1}, "ff02::1"};

static const struct party querier = {stranger_mac, "fe80::9"},
			  reporter = {our_mac, "fe80::ff:fe00:1"};

/* The tests. */

static void addresses_as_text(void **state __rte_unused)
{
	static const char *const good[] = {"192.0.2.1", "2001:db8::1", "::"};
	static const char *const bad[] = {"",
					  "192.0.2.1",
					  "192.0.2/24",
					  "192.0.2.1/",
					  "192.0.2.1/33",
					  "192.0.2.1/-1",
					  "192.0.2.1/2x",
					  "::1/129",
					  "/8",
					  "::1/4294967297"};
	char text[FER_IP_TEXT_MAX];
	struct fer_address address;

	EACH(one, good) {
		const struct fer_ip parsed = ip(*one);

		assert_string_equal(fer_ip_format(&parsed, text), *one);
		assert_int_equal(fer_ip_is_v4(&parsed), one == good);
	}
	EACH(one, bad)
		assert_int_equal(fer_address_parse(*one, &address), -EINVAL);
	OK(fer_address_parse("2001:db8::1/128", &address));
	assert_int_equal(address.prefix_len, 128);
}

static void bad_addresses_are_refused(void **state __rte_unused)
{
	struct fer_address address = {.ip = ip("198.51.100.0"), .prefix_len = 24};

	assert_int_equal(try_address(us, "10.0.0.1/8", NULL, 5), -EEXIST);
	assert_int_equal(try_address(us, "0.0.0.0/8", NULL, 0), -EINVAL);
	assert_int_equal(try_address(us, "224.0.0.1/8", NULL, 0), -EINVAL);
	assert_int_equal(try_address(us, "ff02::1/8", NULL, 0), -EINVAL);
	assert_int_equal(try_address(us, "192.0.2.1/24", NULL, 4095), -EINVAL);
	assert_int_equal(try_address(us, "192.0.2.1/25", "192.0.2.129", 0), -EINVAL);
	assert_int_equal(try_address(us, "192.0.2.1/24", "fe80::1", 0), -EINVAL);
	assert_int_equal(fer_dev_add_address(us->dev, NULL), -EINVAL);
	while (fer_dev_addresses(us->dev, NULL, 0) < 64) {
		address.ip.bytes[15]++;
		OK(fer_dev_add_address(us->dev, &address));
	}
	assert_int_equal(try_address(us, "192.0.2.1/24", NULL, 0), -ENOSPC);
}

static void expect_source(const char *to, const char *from)
{
	const struct fer_ip target = ip(to);
	char text[FER_IP_TEXT_MAX];
	struct fer_address source;

	OK(fer_dev_route(us->dev, &target, &source));
	assert_string_equal(fer_ip_format(&source.ip, text), from);
}

static void the_longest_prefix_wins_and_then_a_gateway(void **state __rte_unused)
{
	const struct fer_ip far = ip("203.0.113.5"), inner = ip("10.0.5.1");
	struct fer_address unused;

	assert_int_equal(fer_dev_route(us->dev, &far, &unused), -ENETUNREACH);
	add_address(us, "10.0.5.1/25", "10.0.5.126", 7);
	expect_source("10.0.5.127", "10.0.5.1");
	expect_source("10.0.5.128", "10.0.0.1");
	expect_source("203.0.113.5", "10.0.5.1");
	expect_source("fe80::9", "fd00::1");
	add_address(us, "fe80::1/64", NULL, 0);
	expect_source("fe80::9", "fe80::1");

	struct fer_ah *ah = route_to("203.0.113.5"), *refused;

	expect_sent(tagged(arp(1, (struct party){our_mac, "10.0.5.1"},
			       (struct party){broadcast, "10.0.5.126"}),
			   7));
	/* The gateway is on another VLAN than this source. */
	assert_int_equal(fer_ah_create(us->pd, &(struct fer_path){far, sim_ip(0)}, &refused),
			 -ENETUNREACH);
	assert_int_equal(fer_ah_create(us->pd, &(struct fer_path){far, far}, &refused),
			 -EADDRNOTAVAIL);
	assert_int_equal(fer_dev_remove_address(us->dev, &inner), -EBUSY);
	OK(fer_ah_destroy(ah));
	OK(fer_dev_remove_address(us->dev, &inner));
	assert_int_equal(fer_dev_remove_address(us->dev, &inner), -EADDRNOTAVAIL);
	expect_source("10.0.5.127", "10.0.0.1");
	expect_source("fe80::9", "fe80::1");
}

static void arp_is_answered_on_its_own_vlan(void **state __rte_unused)
{
	const struct party us7 = {our_mac, "192.0.2.1"}, who_is_us7 = {broadcast, us7.ip};
	const struct party prober = {stranger_mac, "0.0.0.0"};

	add_address(us, "192.0.2.1/24", NULL, 7);
	expect_ignored(arp(1, stranger4, (struct party){broadcast, "10.0.0.77"}));
	expect_ignored(arp(1, stranger4, (struct party){other_mac, us4.ip}));
	expect_ignored(arp(1, stranger4, who_is_us7));
	expect_ignored(arp(2, stranger4, us4));
	expect_ignored(arp(1, (struct party){stranger_mac, us4.ip}, who_is_us4));
	expect_ignored(tagged(arp(1, stranger4, who_is_us4), 7));
	receive(arp(1, prober, who_is_us4));
	expect_sent(arp(2, us4, prober));
	assert_int_equal(neighbour_count(), 0);
	receive(tagged(arp(1, stranger4, who_is_us7), 7));
	expect_sent(tagged(arp(2, us7, stranger4), 7));
	receive(arp(1, stranger4, who_is_us4));
	expect_sent(arp(2, us4, stranger4));

	/* Having been asked, it need not ask back. */
	struct fer_ah *ah = route_to(stranger4.ip);

	sim_run(rig.sim, SIM_S);
	assert_int_equal(wire.count, 0);
	OK(fer_ah_destroy(ah));
	expect_neighbour(stranger4.ip, FER_NEIGHBOUR_REACHABLE, stranger_mac);
	sim_run(rig.sim, 30 * SIM_S);
	assert_int_equal(neighbour_count(), 0);
}

static void solicitations_are_answered(void **state __rte_unused)
{
	struct frame message = nd_message(SOLICIT, 0, us6.ip, stranger_mac);

	expect_ignored(nd(SOLICIT, 0, stranger6, who_is_us6, "fd01::1"));
	expect_ignored(nd(SOLICIT, 0, stranger6, who_is_us6, "::ffff:10.0.0.1"));
	expect_ignored(icmp(stranger6, who_is_us6, 254, &message));
	for (uint8_t units = 0; units <= 2; units += 2) {
		message.bytes[25] = units;
		expect_ignored(icmp(stranger6, who_is_us6, 255, &message));
	}
	receive(nd(SOLICIT, 0, (struct party){stranger_mac, "::"}, who_is_us6, us6.ip));
	expect_sent(nd(ADVERTISE, OVERRIDE, us6, all_nodes, us6.ip));
	receive(nd(SOLICIT, 0, stranger6, who_is_us6, us6.ip));
	expect_sent(nd(ADVERTISE, SOLICITED | OVERRIDE, us6, stranger6, us6.ip));
	expect_neighbour(stranger6.ip, FER_NEIGHBOUR_REACHABLE, stranger_mac);
}

static void advertisements_replace_an_address_only_if_they_say_so(void **state __rte_unused)
{
	const struct party group = {(const uint8_t[]){0x33, 0x33, 0xff, 0xab, 0x99, 0x99},
				    "ff02::1:ffab:9999"};
	const struct party successor = {other_mac, stranger6.ip};
	struct fer_ah *ah = route_to(stranger6.ip);

	expect_sent(nd(SOLICIT, 0, us6, group, stranger6.ip));
	receive(nd(ADVERTISE, SOLICITED, stranger6, us6, stranger6.ip));
	receive(nd(ADVERTISE, 0, successor, all_nodes, stranger6.ip));
	expect_neighbour(stranger6.ip, FER_NEIGHBOUR_REACHABLE, stranger_mac);
	receive(nd(ADVERTISE, OVERRIDE, successor, all_nodes, stranger6.ip));
	expect_neighbour(stranger6.ip, FER_NEIGHBOUR_REACHABLE, other_mac);
	OK(fer_ah_destroy(ah));
}

static void pings_are_answered(void **state __rte_unused)
{
	static const uint32_t sizes[] = {0, 1, 56, 4095};

	EACH(size, sizes) {
		receive(echo(8, stranger4, us4, *size));
		expect_sent(echo(0, us4, stranger4, *size));
		receive(echo(128, stranger6, us6, *size));
		expect_sent(echo(129, us6, stranger6, *size));
	}
	expect_ignored(echo(0, stranger4, us4, 8));
	expect_ignored(echo(8, stranger4, (struct party){our_mac, "10.0.0.77"}, 8));
	expect_ignored(echo(8, (struct party){stranger_mac, "255.255.255.255"}, us4, 8));
	expect_ignored(echo(128, stranger6, all_nodes, 8));
}

static void damaged_frames_get_no_answer(void **state __rte_unused)
{
	const struct frame frames[] = {
		arp(1, stranger4, who_is_us4),
		nd(SOLICIT, 0, stranger6, who_is_us6, us6.ip),
		echo(8, stranger4, us4, 9),
		echo(128, stranger6, us6, 9),
	};

	EACH(whole, frames) {
		struct frame frame = *whole;

		while (--frame.length)
			expect_ignored(frame);
		frame = *whole;
		frame.bytes[frame.length - 1] ^= 0x10;
		expect_ignored(frame);
	}
}

static void a_silent_neighbour_fails_but_is_still_asked(void **state __rte_unused)
{
	struct fer_ah *ah = route_to(stranger4.ip);

	sim_run(rig.sim, 10 * SIM_MS);
	assert_int_equal(wire.count, 3);
	expect_neighbour(stranger4.ip, FER_NEIGHBOUR_RESOLVING, NULL);
	sim_run(rig.sim, 4 * SIM_S);
	expect_neighbour(stranger4.ip, FER_NEIGHBOUR_FAILED, NULL);
	tap_start(ALL_FRAMES);
	sim_run(rig.sim, 10 * SIM_S);
	assert_int_equal(wire.count, 10);
	receive(arp(2, stranger4, us4));
	expect_neighbour(stranger4.ip, FER_NEIGHBOUR_REACHABLE, stranger_mac);

	sim_run(rig.sim, 29 * SIM_S);
	assert_int_equal(wire.count, 10);
	sim_run(rig.sim, 2 * SIM_S);
	expect_neighbour(stranger4.ip, FER_NEIGHBOUR_STALE, stranger_mac);
	sim_run(rig.sim, 4 * SIM_S);
	expect_neighbour(stranger4.ip, FER_NEIGHBOUR_FAILED, stranger_mac);
	OK(fer_ah_destroy(ah));
	tap_start(ALL_FRAMES);
	sim_run(rig.sim, 10 * SIM_S);
	assert_int_equal(wire.count + neighbour_count(), 0);
}

/* Switches that inspect ARP shut a port that sends more than 15 requests in a second. */
static void silent_neighbours_share_one_limit(void **state __rte_unused)
{
	static const char *const formats[] = {"10.0.9.%u", "fd00::9:%u"};
	struct fer_ah *ahs[8];
	char text[16];

	EACH(format, formats) {
		tap_start(ALL_FRAMES);
		EACH(ah, ahs) {
			snprintf(text, sizeof(text), *format, (unsigned int)(ah - ahs) + 1);
			*ah = route_to(text);
		}
		sim_run(rig.sim, 30 * SIM_S);
		assert_in_range(wire.count, 100, WIRE_LOG);
		for (unsigned int i = 15; i < wire.count; i++)
			assert_true(wire.log[i].time - wire.log[i - 15].time > SIM_S);

		/* A host that is there does not wait for their turns. */
		struct fer_ah *ah = route_to(format == formats ? "10.0.0.2" : "fd00::2");
		uint8_t mac[6];

		sim_settle(rig.sim);
		sim_mac(peer->node, mac);
		expect_neighbour(format == formats ? "10.0.0.2" : "fd00::2",
				 FER_NEIGHBOUR_REACHABLE, mac);
		OK(fer_ah_destroy(ah));
		EACH(silent, ahs)
			OK(fer_ah_destroy(*silent));
		sim_run(rig.sim, 2 * SIM_S);
	}
}

/* At four a second, most waited longer for their turn than their QPs had retries. */
static void hosts_that_missed_a_question_are_all_found_soon(void **state __rte_unused)
{
	struct fer_ah *ahs[40];
	char texts[RTE_DIM(ahs)][16], address[24];
	uint8_t mac[6];

	sim_set_side(rig.sim, peer->node, 1);
	for (unsigned int i = 0; i < RTE_DIM(ahs); i++) {
		snprintf(texts[i], sizeof(texts[i]), "10.0.9.%u", i + 1);
		snprintf(address, sizeof(address), "10.0.9.%u/16", i + 1);
		add_address(peer, address, NULL, 0);
	}
	for (unsigned int i = 0; i < RTE_DIM(ahs); i++)
		ahs[i] = route_to(texts[i]);
	sim_run(rig.sim, 2 * SIM_S);
	sim_set_side(rig.sim, peer->node, 0);
	sim_run(rig.sim, SIM_S);
	sim_mac(peer->node, mac);
	for (unsigned int i = 0; i < RTE_DIM(ahs); i++) {
		expect_neighbour(texts[i], FER_NEIGHBOUR_REACHABLE, mac);
		OK(fer_ah_destroy(ahs[i]));
	}
}

/* They took every turn, so a MAC address that had changed was never noticed. */
static void silent_neighbours_leave_turns_for_stale_ones(void **state __rte_unused)
{
	struct fer_ah *known = route_to("10.0.0.2"), *ahs[8];
	char text[16];
	uint8_t mac[6];

	EACH(ah, ahs) {
		snprintf(text, sizeof(text), "10.0.9.%u", (unsigned int)(ah - ahs) + 1);
		*ah = route_to(text);
	}
	sim_run(rig.sim, 35 * SIM_S);
	sim_mac(peer->node, mac);
	expect_neighbour("10.0.0.2", FER_NEIGHBOUR_REACHABLE, mac);
	OK(fer_ah_destroy(known));
	EACH(ah, ahs)
		OK(fer_ah_destroy(*ah));
}

static void a_completed_datagram_leaves_before_its_device_closes(void **state)
{
	const struct fer_qp_opts opts = host_qp_opts(us, FER_QP_UD);
	const struct fer_send_wr wr = {.op = FER_OP_SEND, .ud = {route_to(stranger4.ip), 5, 5}};

	assert_int_equal(fer_post_send(new_qp_with(us, &opts), &wr, 1), 1);
	await_status(us->cq, FER_STATUS_SUCCESS);
	OK(fer_ah_destroy(wr.ud.ah));
	sim_pause(rig.sim, us->node, true);
	receive(arp(2, stranger4, us4));
	sim_run(rig.sim, 5 * SIM_MS);
	tap_start(ALL_FRAMES);
	rig_close(&rig);
	assert_int_equal(wire.count, 1);
	assert_memory_equal(wire.log[0].bytes, stranger_mac, sizeof(stranger_mac));
	set_up(state);
}

static void static_entries_neither_age_nor_listen(void **state __rte_unused)
{
	struct fer_neighbour entry = {.ip = ip(stranger4.ip)};

	assert_int_equal(fer_dev_add_neighbour(us->dev, &entry), -EINVAL);
	memcpy(entry.mac, other_mac, 6);
	OK(fer_dev_add_neighbour(us->dev, &entry));

	struct fer_ah *ah = route_to(stranger4.ip);

	receive(arp(2, stranger4, us4));
	sim_run(rig.sim, 100 * SIM_S);
	assert_int_equal(wire.count, 0);
	expect_neighbour(stranger4.ip, FER_NEIGHBOUR_STATIC, other_mac);
	assert_int_equal(fer_dev_remove_neighbour(us->dev, &entry.ip, 1), -ENOENT);
	OK(fer_dev_remove_neighbour(us->dev, &entry.ip, 0));
	expect_sent(arp(1, us4, (struct party){broadcast, stranger4.ip}));
	expect_neighbour(stranger4.ip, FER_NEIGHBOUR_RESOLVING, NULL);
	OK(fer_ah_destroy(ah));
}

static void an_address_that_moves_is_followed(void **state __rte_unused)
{
	static const char *const floating[][2] = {{"10.0.3.3", "10.0.3.3/16"},
						  {"fd00::33", "fd00::33/64"}};
	struct host *standby = rig_add(&rig, NULL, 1);
	uint8_t mac[6];

	EACH(address, floating) {
		const struct fer_ip moving = ip((*address)[0]);

		add_address(peer, (*address)[1], NULL, 0);

		struct fer_ah *ah = route_to((*address)[0]);

		sim_settle(rig.sim);
		sim_mac(peer->node, mac);
		expect_neighbour((*address)[0], FER_NEIGHBOUR_REACHABLE, mac);
		OK(fer_dev_remove_address(peer->dev, &moving));
		OK(try_address(standby, (*address)[1], NULL, 0));
		sim_settle(rig.sim);
		sim_mac(standby->node, mac);
		expect_neighbour((*address)[0], FER_NEIGHBOUR_REACHABLE, mac);
		OK(fer_ah_destroy(ah));
	}
}

static void addresses_are_announced_twice(void **state __rte_unused)
{
	const struct fer_ip v6 = sim_ip6(0);

	OK(fer_dev_remove_address(us->dev, &v6));
	OK(fer_dev_announce(us->dev));
	expect_sent(arp(1, us4, who_is_us4));
	sim_run(rig.sim, 10 * SIM_S);
	expect_sent(arp(1, us4, who_is_us4));
	sim_set_carrier(rig.sim, us->node, false);
	sim_set_carrier(rig.sim, us->node, true);
	expect_sent(arp(1, us4, who_is_us4));
}

/* Without reports, a switch that snoops MLD need not forward solicitations. */
static void an_announcement_reports_the_group(void **state __rte_unused)
{
	const struct party group = {(const uint8_t[]){0x33, 0x33, 0xff, 0x12, 0x34, 0x56},
				    "ff02::1:ff12:3456"};
	const struct frame report = tagged(mld(REPORT, reporter, group, group.ip, 0, 1), 7);

	OK(try_address(us, "fd01::12:3456/64", NULL, 7));
	sim_run(rig.sim, 10 * SIM_S);
	assert_int_equal(wire.count, 4);
	for (unsigned int i = 1; i < 4; i += 2) {
		assert_int_equal(wire.log[i].length, report.length);
		assert_memory_equal(wire.log[i].bytes, report.bytes, report.length);
	}
}

static void listener_queries_are_answered_in_time(void **state __rte_unused)
{
	const struct frame report = mld(REPORT, reporter, who_is_us6, who_is_us6.ip, 0, 1);

	add_address(us, "fd01::12:3456/64", NULL, 7);
	for (unsigned int version = 1; version <= 2; version++) {
		for (unsigned int i = 0; i < 20; i++)
			receive(mld(QUERY, querier, all_nodes, "::", 10000, version));
		sim_run(rig.sim, 10 * SIM_S);
		expect_sent(report);
		receive(mld(QUERY, querier, all_nodes, "::", 10000, version));
		receive(mld(QUERY, querier, who_is_us6, who_is_us6.ip, 30, version));
		sim_run(rig.sim, 30 * SIM_MS);
		expect_sent(report);
	}
}

static void other_listener_queries_are_ignored(void **state __rte_unused)
{
	/* Both lengths, both protocols and the checksum. */
	static const unsigned int fields[] = {18, 19, 55, 20, 54, 64};
	const struct frame whole = mld(QUERY, querier, all_nodes, "::", 0, 1);
	struct frame frame = whole;

	receive(tagged(whole, 8));
	receive(mld(QUERY, querier, all_nodes, "ff02::1:ff00:2", 0, 1));
	receive(mld(QUERY, stranger6, us6, "::", 0, 1));
	receive(mld(REPORT, querier, who_is_us6, who_is_us6.ip, 0, 1));
	while (--frame.length)
		receive(frame);
	EACH(at, fields) {
		frame = whole;
		frame.bytes[*at] ^= 0x20;
		receive(frame);
	}
	sim_run(rig.sim, 10 * SIM_S);
	assert_int_equal(wire.count, 0);
}

static void questions_wait_for_room_in_the_outbox(void **state __rte_unused)
{
	enum {
		COUNT = 2000 /* Far more than the port's ring and the outbox hold. */
	};
	static struct fer_ah *ahs[COUNT];
	struct fer_path path = {.peer = ip("10.0.100.0")};

	sim_stall_tx(rig.sim, us->node, true);
	EACH(ah, ahs) {
		put_be16(path.peer.bytes + 14, (uint16_t)(0x6400 + (ah - ahs)));
		OK(fer_ah_create(us->pd, &path, ah));
	}

	struct fer_ah *last = route_to("10.0.0.2");

	sim_run(rig.sim, 200 * SIM_US);
	sim_stall_tx(rig.sim, us->node, false);
	EACH(ah, ahs)
		OK(fer_ah_destroy(*ah));
	sim_run(rig.sim, 500 * SIM_US);
	expect_neighbour("10.0.0.2", FER_NEIGHBOUR_REACHABLE, (uint8_t[]){2, 0, 0, 0, 0, 2});
	OK(fer_ah_destroy(last));
}

static void a_flood_takes_no_memory_and_stops_no_transfer(void **state __rte_unused)
{
	struct frame question = arp(1, stranger4, who_is_us4);
	struct end ends[2];

	rig_pair(us, peer, connect_opts(1024), ends);

	const uint64_t before = dev_info(us).memory_bytes;

	for (uint16_t round = 1; round <= 200; round++) {
		for (unsigned int i = 0; i < 256; i++) {
			put_be16(question.bytes + 30, (uint16_t)(round << 8 | i));
			sim_inject(rig.sim, us->node, question.bytes, question.length, 0);
		}
		end_post(&ends[round % 2], FER_OP_WRITE, 0, 0, 4096);
		await_status(ends[round % 2].host->cq, FER_STATUS_SUCCESS);
	}
	assert_int_equal(dev_info(us).memory_bytes, before);
	assert_in_range(neighbour_count(), 200, 257);
	assert_int_equal(counted(us, FER_COUNTER_TIMEOUTS), 0);
}

static void own_addresses_turn_round(void **state __rte_unused)
{
	struct end ends[2];

	rig_pair(us, us, connect_opts(1024), ends);
	end_post(&ends[0], FER_OP_WRITE, 0, 2048, 2048);
	await_status(us->cq, FER_STATUS_SUCCESS);
	assert_memory_equal(us->mem, us->mem + 2048, 2048);
	assert_int_equal(wire.count + neighbour_count(), 0);
}

static int members[2]; /* Of all nodes, and of the group of fd01::12:3456. */
static int refused_group = -1;

static int on_multicast(struct fer_link *link __rte_unused, const struct rte_ether_addr *mac,
			bool join)
{
	const int group = memcmp(mac, all_nodes.mac, 6) != 0;

	if (group)
		assert_memory_equal(mac, "\x33\x33\xff\x12\x34\x56", 6);
	if (group == refused_group)
		return -ENOSPC;
	members[group] += join ? 1 : -1;
	return 0;
}

static void an_ipv6_address_joins_its_groups(void **state __rte_unused)
{
	struct fer_link *link = us->dev->shared.link;
	const struct link_ops *usual = link->ops;
	const struct fer_ip address = ip("fd01::12:3456");
	static struct link_ops watched;

	watched = *usual;
	watched.multicast = on_multicast;
	link->ops = &watched;
	add_address(us, "fd01::12:3456/64", NULL, 0);
	assert_true(members[0] == 1 && members[1] == 1);
	OK(fer_dev_remove_address(us->dev, &address));
	for (refused_group = 0; refused_group < 2; refused_group++)
		assert_int_equal(try_address(us, "fd01::12:3456/64", NULL, 0), -ENOSPC);
	assert_true(members[0] == 0 && members[1] == 0);
	link->ops = usual;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(addresses_as_text),
		TEST(bad_addresses_are_refused),
		TEST(the_longest_prefix_wins_and_then_a_gateway),
		TEST(arp_is_answered_on_its_own_vlan),
		TEST(solicitations_are_answered),
		TEST(advertisements_replace_an_address_only_if_they_say_so),
		TEST(pings_are_answered),
		TEST(damaged_frames_get_no_answer),
		TEST(a_silent_neighbour_fails_but_is_still_asked),
		TEST(silent_neighbours_share_one_limit),
		TEST(hosts_that_missed_a_question_are_all_found_soon),
		TEST(silent_neighbours_leave_turns_for_stale_ones),
		TEST(a_completed_datagram_leaves_before_its_device_closes),
		TEST(static_entries_neither_age_nor_listen),
		TEST(an_address_that_moves_is_followed),
		TEST(addresses_are_announced_twice),
		TEST(an_announcement_reports_the_group),
		TEST(listener_queries_are_answered_in_time),
		TEST(other_listener_queries_are_ignored),
		TEST(questions_wait_for_room_in_the_outbox),
		TEST(a_flood_takes_no_memory_and_stops_no_transfer),
		TEST(own_addresses_turn_round),
		TEST(an_ipv6_address_joins_its_groups),
	};

	sim_eal_init(64);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
