/* SPDX-License-Identifier: BSD-3-Clause */
/* Trains: consecutive packets with the same headers up to the PSN. A lone packet is one too. */
#ifndef FERRULE_WIRE_TRAIN_H
#define FERRULE_WIRE_TRAIN_H

#include "wire/packet.h"

struct train {
	struct packet first;
	const uint8_t *const *ips; /* Each packet's IP header. */
	unsigned int count;
};

/* Makes `packet`, which is one of the train's, the one at index `i`. */
static __rte_always_inline void train_seek(const struct train *train, unsigned int i,
					   struct packet *packet)
{
	const ptrdiff_t bth = packet->bth - packet->ip, payload = packet->payload - packet->ip;

	packet->ip = train->ips[i];
	packet->bth = packet->ip + bth;
	packet->payload = packet->ip + payload;
}

/* Steps `packet` on from index `*i`. Returns false, having counted it, if it was the last. */
static __rte_always_inline bool train_next(const struct train *train, unsigned int *i,
					   struct packet *packet)
{
	if (++*i == train->count)
		return false;
	train_seek(train, *i, packet);
	return true;
}

/* Drops the first `count` packets. Returns whether any are left. */
static __rte_always_inline bool train_skip(struct train *train, unsigned int count)
{
	if (likely(count == train->count))
		return false;
	train_seek(train, count, &train->first);
	train->ips += count;
	train->count -= count;
	return true;
}

/*
 * Whether `frame` has the headers of `model` from the EtherType up to the PSN, so that every check
 * that `model` passed holds for it too. Both have the same length, and `ip` is the offset of the
 * model's IP header. Linux counts its IPv4 IDs up, so those may differ, with a good checksum.
 */
static __rte_always_inline bool frame_joins_train(const uint8_t *frame, const uint8_t *model,
						  size_t ip, bool ipv4)
{
	typedef uint64_t chunk __attribute__((vector_size(16), aligned(1), may_alias));
	const size_t psn = ip + (ipv4 ? IPV4_SIZE : IPV6_SIZE) + UDP_SIZE + BTH_PSN_WORD;

#define DIFFERENCE(at) (*(const chunk *)(frame + (at)) ^ *(const chunk *)(model + (at)))
	/* These two overlap, and cover IPv4 from its source address on. */
	chunk sum = DIFFERENCE(psn - 16) | DIFFERENCE(psn - 24);
	/* Two bytes of the source MAC or VLAN tag, the EtherType, and 12 of IP. */
	const chunk start = DIFFERENCE(ip - 4);

	if (ipv4)
		sum |= start & (chunk){UINT64_MAX, htole64(0x0000ffffffff0000)};
	else
		sum |= start | DIFFERENCE(ip + 12) | DIFFERENCE(ip + 28);
#undef DIFFERENCE
	if (ip != ETH_SIZE)
		sum[0] |= get_le32(frame + 12) ^ get_le32(model + 12);
	return (sum[0] | sum[1]) == 0 && (start[1] == 0 || ipv4_checksum_good(frame + ip));
}

#endif
