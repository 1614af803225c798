/*
 * spool.h
 *		Rows set aside: a log whose tail is in memory and the rest in a file.
 *
 * A connection delivers one result after another, so the unread rows of each
 * result are one range of the log.
 */
#ifndef MS_REMOTE_SPOOL_H
#define MS_REMOTE_SPOOL_H

#include "fdw/remote/remote.h"

typedef struct Spool Spool;

/* Starts as zeroes. */
typedef struct SpoolRange
{
	int64 start;
	int64 end;
	char *window; /* what was last read from the file */
	int64 window_start;
	int64 window_end;
	Size window_size;
} SpoolRange;

/* Lives in the current memory context; each reader gets a window of its own. */
extern Spool *ms_spool_create(Size memory_limit, Size window_size);
extern void ms_spool_close(Spool *spool);

/* Call before fetching the row to append: if this raises, no row is lost. */
extern void ms_spool_make_room(Spool *spool);

/* Both take the row from, or leave it in, the result.  False is out of memory. */
extern bool ms_spool_append(Spool *spool, SpoolRange *range,
							const RemoteResult *result);
extern void ms_spool_read(Spool *spool, SpoolRange *range, RemoteResult *result);

extern void ms_spool_forget(Spool *spool, SpoolRange *range);
extern bool ms_spool_is_empty(const Spool *spool);

#endif
