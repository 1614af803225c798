/*
 * worker.h
 *		Starts background workers that each serve one database.
 */
#ifndef MS_REMOTE_WORKER_H
#define MS_REMOTE_WORKER_H

#include "postmaster/bgworker.h"

typedef struct WorkerKind
{
	const char *name;
	const char *function;
} WorkerKind;

/* NULL, and a line in the log, if there is no free slot. */
extern BackgroundWorkerHandle *ms_launch_worker(const WorkerKind *kind, Oid database,
												int notify_pid);

/* If the library is preloaded, each database gets one as PostgreSQL starts. */
extern void ms_launch_at_start(const WorkerKind *kind);

/* What a worker calls first. */
extern void ms_start_worker(Oid database);

#endif
