/*
 * preload.c
 *		Keeps PostgreSQL from hanging as it starts under a preloaded sanitizer.
 *
 * The sanitizer starts on the first malloc(), and takes gettext's lock as it
 * does.  One of PostgreSQL's libraries makes that first call while holding the
 * lock, in bindtextdomain(); this one does without the lock, and translations.
 */

#include <stdlib.h>

extern char *bindtextdomain(const char *domain, const char *directory);

char *
bindtextdomain(const char *domain, const char *directory)
{
	void *volatile first = malloc(1);

	free(first);
	return (char *) directory;
}
