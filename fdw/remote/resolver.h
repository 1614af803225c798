/*
 * resolver.h
 *		Finishes the prepared branches that a crash has left behind.
 */
#ifndef MS_REMOTE_RESOLVER_H
#define MS_REMOTE_RESOLVER_H

/* resolver.c; true if nothing is in doubt any more, as far as can be known. */
extern bool ms_resolver_pass(bool report);

/* worker.c */
extern void ms_resolver_init(void);

/* Has a background worker look into this database: at once, or if it is time to. */
extern void ms_call_resolver(void);
extern void ms_call_resolver_if_due(void);

#endif
