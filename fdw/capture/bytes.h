/*
 * bytes.h
 *		Reads untrusted bytes from front to back.
 *
 * Reading past the end yields nothing and sets a flag that stays set, so a
 * parser need check only once, when it is done.
 */
#ifndef MS_CAPTURE_BYTES_H
#define MS_CAPTURE_BYTES_H

#include <stddef.h>
#include <stdint.h>

typedef struct Bytes
{
	const uint8_t *data;
	size_t length;
	bool overrun;
} Bytes;

static inline Bytes
ms_take(Bytes *bytes, uint64_t count)
{
	Bytes taken = {bytes->data, count, bytes->overrun};

	if (count > bytes->length)
	{
		*bytes = (Bytes) {bytes->data, 0, true};
		return *bytes;
	}
	bytes->data += count;
	bytes->length -= count;
	return taken;
}

/* Integers of up to 8 bytes, little-endian or big-endian. */
static inline uint64_t
ms_take_little(Bytes *bytes, size_t count)
{
	Bytes taken = ms_take(bytes, count);
	uint64_t value = 0;

	while (taken.length > 0)
		value = value << 8 | taken.data[--taken.length];
	return value;
}

static inline uint64_t
ms_take_big(Bytes *bytes, size_t count)
{
	Bytes taken = ms_take(bytes, count);
	uint64_t value = 0;

	for (size_t i = 0; i < taken.length; i++)
		value = value << 8 | taken.data[i];
	return value;
}

/* The protocol's length-encoded integer. */
static inline uint64_t
ms_take_packed(Bytes *bytes)
{
	uint64_t first = ms_take_little(bytes, 1);

	if (first < 252)
		return first;
	return ms_take_little(bytes, first == 252 ? 2 : first == 253 ? 3 : 8);
}

static inline bool
ms_bit(Bytes bitmap, size_t bit)
{
	return bit / 8 < bitmap.length && (bitmap.data[bit / 8] >> bit % 8 & 1);
}

#endif
