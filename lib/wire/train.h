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
 * that `model` passed holds for it too. Both have the same length, and `packet` is the parsed
 * model. Linux counts its IPv4 IDs up, so those may differ, if the checksum makes up for it.
 */
static __rte_always_inline bool frame_joins_train(const uint8_t *frame, const uint8_t *model,
						  const struct packet *packet)
{
	typedef uint64_t chunk __attribute__((vector_size(16), aligned(1), may_alias));
	const size_t ip = packet->ip - model, psn = packet->bth + BTH_PSN_WORD - model;

#define DIFFERENCE(at) (*(const chunk *)(frame + (at)) ^ *(const chunk *)(model + (at)))
	/* These cover IPv4 from its source address on, and overlap. */
	chunk sum = DIFFERENCE(psn - 16) | DIFFERENCE(psn - 24);
	const chunk start = DIFFERENCE(ip - 4);

	if (unlikely(ip != ETH_SIZE) && get_le32(frame + 12) != get_le32(model + 12))
		return false;
	if (unlikely(!packet_is_ipv4(packet))) {
		sum |= DIFFERENCE(ip - 2) | DIFFERENCE(ip + 14) | DIFFERENCE(psn - 32);
		return (sum[0] | sum[1]) == 0;
	}
#undef DIFFERENCE
	/* `start` has two bytes of the source MAC or VLAN tag, the EtherType, and IPv4's first 12.
	 */
	sum |= start & (chunk){UINT64_MAX, le64toh(0x0000ffffffff0000)};
	return (sum[0] | sum[1]) == 0 && (start[1] == 0 || ipv4_checksum_good(frame + ip));
}

#endif
