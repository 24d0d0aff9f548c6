/* SPDX-License-Identifier: BSD-3-Clause */
/* The differences between the DPDK releases that Ferrule builds on. */
#ifndef FERRULE_BASE_DPDK_COMPAT_H
#define FERRULE_BASE_DPDK_COMPAT_H

#include <rte_telemetry.h>
#include <rte_version.h>

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#define rte_tel_data_add_array_uint rte_tel_data_add_array_u64
#define RTE_TEL_UINT_VAL RTE_TEL_U64_VAL
#endif

#define DPDK_HAS_BTH_FLOW_ITEM (RTE_VERSION >= RTE_VERSION_NUM(23, 7, 0, 0))

#endif
