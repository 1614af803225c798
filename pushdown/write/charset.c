/*
 * charset.c
 *		What MySQL's character sets have room for.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"

#include "pushdown/write/charset.h"

#define LAST_ASCII 0x7F
#define LAST_OF_BASIC_PLANE 0xFFFF
#define LAST_UNICODE 0x10FFFF
#define EURO_SIGN 0x20AC

typedef struct Charset
{
	const char *name;
	pg_wchar last;	  /* it has all characters up to this, */
	pg_enc encoding;  /* and those of this encoding unless it is SQL_ASCII, */
	pg_wchar lacking; /* but for this one */
} Charset;

static const Charset charsets[] = {{"utf8mb4", LAST_UNICODE},
								   {"utf16", LAST_UNICODE},
								   {"utf32", LAST_UNICODE},
								   {"utf8mb3", LAST_OF_BASIC_PLANE},
								   {"utf8", LAST_OF_BASIC_PLANE},
								   {"ucs2", LAST_OF_BASIC_PLANE},
								   {"ascii", LAST_ASCII},
								   {"latin1", LAST_ASCII, PG_WIN1252},
								   {"latin2", LAST_ASCII, PG_LATIN2},
								   {"cp1250", LAST_ASCII, PG_WIN1250},
								   {"cp1251", LAST_ASCII, PG_WIN1251},
								   {"gbk", LAST_ASCII, PG_GBK, EURO_SIGN}};

static bool
has_character(const Charset *charset, unsigned char *utf8)
{
	unsigned char converted[MAX_MULTIBYTE_CHAR_LEN * MAX_CONVERSION_GROWTH + 1];
	pg_wchar character = utf8_to_unicode(utf8);
	Oid conversion;

	if (character <= charset->last)
		return true;
	if (charset->encoding == PG_SQL_ASCII || character == charset->lacking)
		return false;
	conversion = FindDefaultConversionProc(PG_UTF8, charset->encoding);
	return OidIsValid(conversion) &&
		   pg_do_encoding_conversion_buf(conversion, PG_UTF8, charset->encoding, utf8,
										 pg_utf_mblen(utf8), converted,
										 sizeof(converted), true) > 0;
}

bool
ms_charset_holds(const char *charset, const char *utf8, int length)
{
	unsigned char *text = (unsigned char *) unconstify(char *, utf8);

	for (int i = 0; i < lengthof(charsets); i++)
	{
		int at = 0;

		if (strcmp(charsets[i].name, charset) != 0)
			continue;
		if (pg_encoding_verifymbstr(PG_UTF8, utf8, length) != length)
			return false;
		while (at < length && has_character(&charsets[i], text + at))
			at += pg_utf_mblen(text + at);
		return at == length;
	}
	return false;
}
