/*
 * small_blocks.c
 *		Lets AddressSanitizer see into the extension's own memory contexts.
 *
 * With the smallest blocks, all but tiny allocations go to malloc() one by one,
 * and a deleted context is freed rather than kept for reuse.
 */
#include "postgres.h"

#include "utils/memutils.h"

#define SMALLEST_BLOCK 1024

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
extern typeof(AllocSetContextCreateInternal) __real_AllocSetContextCreateInternal;
extern typeof(AllocSetContextCreateInternal) __wrap_AllocSetContextCreateInternal;

MemoryContext
__wrap_AllocSetContextCreateInternal(MemoryContext parent, const char *name,
									 Size least_size, Size first_block,
									 Size largest_block)
{
	return __real_AllocSetContextCreateInternal(parent, name, SMALLEST_BLOCK,
												SMALLEST_BLOCK, SMALLEST_BLOCK);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */
