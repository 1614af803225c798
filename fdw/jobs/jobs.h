/*
 * jobs.h
 *		Runs jobs that work through a table in chunks; see engine.sql.
 */
#ifndef MS_JOBS_H
#define MS_JOBS_H

/* Kinds of advisory lock, as pg_locks.objsubid shows them. */
#define RUNNER_LOCKS 19018
#define SHARD_MOVE_LOCKS 19019

extern void ms_jobs_init(void);

#endif
