/*
 * shared.h
 *		A little shared memory, without being preloaded.
 */
#ifndef MS_SHARED_H
#define MS_SHARED_H

#include "storage/shmem.h"

/*
 * Starts as zeroes.  It comes from the 100 kB that PostgreSQL keeps spare, so it
 * must be small.  The caller holds AddinShmemInitLock.
 */
static inline void *
ms_shared_memory(const char *name, Size size)
{
	bool found;
	void *memory = ShmemInitStruct(name, size, &found);

	return found ? memory : memset(memory, 0, size);
}

#endif
