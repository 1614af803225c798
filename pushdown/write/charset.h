/*
 * charset.h
 *		What MySQL's character sets have room for.
 */
#ifndef MS_CHARSET_H
#define MS_CHARSET_H

/* Is each of the characters known to have a code there? */
extern bool ms_charset_holds(const char *charset, const char *utf8, int length);

#endif
