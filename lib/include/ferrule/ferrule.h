/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * The whole API. common.h states the conventions.
 */
#ifndef FERRULE_FERRULE_H
#define FERRULE_FERRULE_H

#include <ferrule/addr.h>
#include <ferrule/capture.h>
#include <ferrule/cm.h>
#include <ferrule/common.h>
#include <ferrule/counters.h>
#include <ferrule/cq.h>
#include <ferrule/dev.h>
#include <ferrule/engine.h>
#include <ferrule/event.h>
#include <ferrule/kernel.h>
#include <ferrule/link.h>
#include <ferrule/monitor.h>
#include <ferrule/mr.h>
#include <ferrule/qp.h>
#include <ferrule/signature.h>
#include <ferrule/standby.h>
#include <ferrule/wq.h>
#include <ferrule/wr.h>

#endif
