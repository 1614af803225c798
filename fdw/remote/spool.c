/*
 * spool.c
 *		Rows set aside.
 *
 * A tuplestore has one reader's worth of buffers and its own file, and a merge
 * may have thousands of inputs; they share one log here.
 *
 * A row is its size, then for each value a tag, the bytes and a NUL.  The tag
 * is a short length, or announces a long one or a NULL.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "fdw/remote/spool.h"

#define TAG_LONG 254
#define TAG_NULL 255
#define FIRST_TAIL_SIZE 4096

struct Spool
{
	MemoryContext memory;
	Size memory_limit;
	Size window_size;
	File file;		/* 0 until it is needed */
	int64 file_end; /* where the tail begins; no row straddles it */
	int64 unread;	/* bytes in all ranges */
	char *tail;
	Size tail_size;
	Size tail_used;

	/* The row that was read last. */
	int ncolumns;
	char **values;
	unsigned long *lengths;
};

Spool *
ms_spool_create(Size memory_limit, Size window_size)
{
	Spool *spool = palloc0(sizeof(Spool));

	spool->memory = CurrentMemoryContext;
	spool->memory_limit = memory_limit;
	spool->window_size = window_size;
	return spool;
}

void
ms_spool_close(Spool *spool)
{
	if (spool->file > 0)
		FileClose(spool->file);
	spool->file = 0;
}

static void
open_file(Spool *spool)
{
	ResourceOwner owner = CurrentResourceOwner;

	/* The rows may be an outer cursor's, and outlive whoever is running now. */
	PrepareTempTablespaces();
	CurrentResourceOwner = TopTransactionResourceOwner;
	spool->file = OpenTemporaryFile(false);
	CurrentResourceOwner = owner;
}

void
ms_spool_make_room(Spool *spool)
{
	if (spool->tail_used < spool->memory_limit)
		return;
	if (spool->file == 0)
		open_file(spool);

	for (Size done = 0; done < spool->tail_used;)
	{
		int amount = (int) Min(spool->tail_used - done, MaxAllocSize);

		if (FileWrite(spool->file, spool->tail + done, amount,
					  (off_t) (spool->file_end + done),
					  WAIT_EVENT_BUFFILE_WRITE) != amount)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not write to temporary file \"%s\": %m",
						   FilePathName(spool->file)));
		done += amount;
	}
	spool->file_end += (int64) spool->tail_used;
	spool->tail_used = 0;
}

static bool
enlarge_tail(Spool *spool, Size needed)
{
	/* Leave room for the row that crosses the limit. */
	Size size = Min(Max(2 * spool->tail_size, FIRST_TAIL_SIZE),
					spool->memory_limit + FIRST_TAIL_SIZE);
	char *tail;

	size = Max(size, needed);
	tail = MemoryContextAllocExtended(spool->memory, size,
									  MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM);
	if (tail == NULL)
		return false;
	if (spool->tail)
	{
		memcpy(tail, spool->tail, spool->tail_used);
		pfree(spool->tail);
	}
	spool->tail = tail;
	spool->tail_size = size;
	return true;
}

static char *
put_length(char *out, Size length)
{
	uint32 word = (uint32) length;

	memcpy(out, &word, sizeof(word));
	return out + sizeof(word);
}

static uint32
get_length(const char *in)
{
	uint32 word;

	memcpy(&word, in, sizeof(word));
	return word;
}

bool
ms_spool_append(Spool *spool, SpoolRange *range, const RemoteResult *result)
{
	Size needed = spool->tail_used + sizeof(uint32);
	char *row;
	char *out;

	for (int i = 0; i < result->ncolumns; i++)
		needed += result->lengths[i] + 2 + sizeof(uint32);
	if (needed > spool->tail_size && !enlarge_tail(spool, needed))
		return false;

	row = spool->tail + spool->tail_used;
	out = row + sizeof(uint32);
	for (int i = 0; i < result->ncolumns; i++)
	{
		Size length = result->lengths[i];

		if (result->values[i] == NULL)
		{
			*out++ = (char) TAG_NULL;
			continue;
		}
		*out++ = (char) Min(length, TAG_LONG);
		if (length >= TAG_LONG)
			out = put_length(out, length);
		memcpy(out, result->values[i], length + 1);
		out += length + 1;
	}
	put_length(row, out - row);

	if (range->start == range->end)
	{
		range->start = range->end = spool->file_end + (int64) spool->tail_used;
		range->window_start = range->window_end = 0;
	}
	range->end += out - row;
	spool->unread += out - row;
	spool->tail_used += out - row;
	return true;
}

/* Brings at least so many bytes from the start of the range into its window. */
static char *
read_window(Spool *spool, SpoolRange *range, Size needed)
{
	Size amount;

	if (range->start + (int64) needed <= range->window_end)
		return range->window + (range->start - range->window_start);

	amount = Min(range->end, spool->file_end) - range->start;
	amount = Min(amount, Max(needed, spool->window_size));
	if (amount > range->window_size)
	{
		char *window = MemoryContextAllocHuge(spool->memory, amount);

		if (range->window)
			pfree(range->window);
		range->window = window;
		range->window_size = amount;
	}
	if (FileRead(spool->file, range->window, (int) amount, range->start,
				 WAIT_EVENT_BUFFILE_READ) != (int) amount)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read from temporary file \"%s\": %m",
					   FilePathName(spool->file)));
	range->window_start = range->start;
	range->window_end = range->start + (int64) amount;
	return range->window;
}

static void
consume(Spool *spool, SpoolRange *range, int64 bytes)
{
	range->start += bytes;
	spool->unread -= bytes;
	if (spool->unread == 0)
	{
		spool->file_end = 0;
		spool->tail_used = 0;
	}
}

void
ms_spool_read(Spool *spool, SpoolRange *range, RemoteResult *result)
{
	char *in;

	if (spool->ncolumns < result->ncolumns)
	{
		Size count = result->ncolumns;

		spool->values = MemoryContextAlloc(spool->memory, count * sizeof(char *));
		spool->lengths = MemoryContextAlloc(spool->memory, count * sizeof(long));
		spool->ncolumns = result->ncolumns;
	}

	if (range->start >= spool->file_end)
		in = spool->tail + (range->start - spool->file_end);
	else
		in = read_window(spool, range,
						 get_length(read_window(spool, range, sizeof(uint32))));
	consume(spool, range, get_length(in));
	in += sizeof(uint32);

	for (int i = 0; i < result->ncolumns; i++)
	{
		Size length = (unsigned char) *in++;

		if (length == TAG_NULL)
		{
			spool->values[i] = NULL;
			spool->lengths[i] = 0;
			continue;
		}
		if (length == TAG_LONG)
		{
			length = get_length(in);
			in += sizeof(uint32);
		}
		spool->values[i] = in;
		spool->lengths[i] = length;
		in += length + 1;
	}
	result->values = spool->values;
	result->lengths = spool->lengths;
}

void
ms_spool_forget(Spool *spool, SpoolRange *range)
{
	if (range->start < range->end)
		consume(spool, range, range->end - range->start);
}

bool
ms_spool_is_empty(const Spool *spool)
{
	return spool == NULL || spool->unread == 0;
}
