/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Capture of a device's frames to a pcap file.
 *
 * Engines copy frames into memory that is set aside at the start, so a poll never waits for the
 * disk. Frames reach the file when the capture is flushed or stopped. All calls here are control
 * calls.
 */
#ifndef FERRULE_CAPTURE_H
#define FERRULE_CAPTURE_H

#include <ferrule/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** How to capture. */
struct fer_capture_opts {
	uint32_t size;	      /**< Set by the init call. */
	uint32_t snap_length; /**< Bytes kept of each frame: 14 to 65535, the default. */
	/** The file's greatest size, and the ordinary memory that is held. Default 64 MiB. */
	uint64_t max_bytes;
};

/** Fills in the defaults. */
void fer_capture_opts_init(struct fer_capture_opts *opts, size_t size);

/**
 * Starts to capture every frame that the device receives or sends; one that it sends to itself
 * appears once. The first frame that does not fit ends the file, so it has no gaps. The file is
 * replaced. A new one is readable only by its owner, since frames hold keys and data.
 * @return 0, or -EBUSY if a capture is running, among others.
 */
int fer_capture_start(struct fer_dev *dev, const char *path, const struct fer_capture_opts *opts);

/**
 * Writes the frames captured so far, which leaves a complete file. What could not be written is
 * tried again the next time. @return 0, -ESRCH if no capture is running, or the write's error.
 */
int fer_capture_flush(struct fer_dev *dev);

/** A capture at one moment. */
struct fer_capture_info {
	uint32_t running;  /**< Nonzero from start until stop, even once the file is full. */
	uint32_t reserved; /**< Zero. */
	uint64_t frames;   /**< Captured. */
	uint64_t bytes;	   /**< The file's size, once flushed. */
	uint64_t missed;   /**< Frames that came after the file was full. */
};

/** Fills the first `size` bytes of `info`, with zeros if no capture is running. */
int fer_capture_query(struct fer_dev *dev, struct fer_capture_info *info, size_t size);

/**
 * Flushes and ends the capture, as closing the device also does. It ends even if the write fails.
 * @param dev The device.
 * @param info Receives the final figures; may be NULL.
 * @param size Bytes at `info`.
 * @return as fer_capture_flush().
 */
int fer_capture_stop(struct fer_dev *dev, struct fer_capture_info *info, size_t size);

#ifdef __cplusplus
}
#endif

#endif
