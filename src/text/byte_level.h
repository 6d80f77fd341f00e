/* GPT-2's view of text: its pattern for words, and a printable character for each byte. */
#ifndef LS_TEXT_BYTE_LEVEL_H
#define LS_TEXT_BYTE_LEVEL_H

#include "core/status.h"

enum {
    LS_BYTE_CODE_LIMIT = 0x144 /* above every code point that stands for a byte */
};

/* Visible Latin-1 characters stand for themselves. The other bytes count up from U+0100. */
static inline uint32_t ls_code_of_byte(unsigned char byte) {
    if (byte <= ' ')
        return 0x100U + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return 0x121U + byte - 0x7F;
    return byte == 0xAD ? 0x143U : byte;
}

/* -1 if `code` stands for none. */
int ls_byte_of_code(uint32_t code);

/* Where the word that starts at `from`, inside `text`, ends. This is
 * 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+ */
size_t ls_byte_level_word_end(ls_text text, size_t from);

#endif
