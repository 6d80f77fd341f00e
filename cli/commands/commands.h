/* Each command is one file in this folder: its flags, its help and its work. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "settings.h"

extern const command train_command, eval_command, predict_command, embed_command, rerank_command,
    tokenize_command, verify_command, diff_command, flaky_command, parity_command, download_command,
    info_command, generate_command, serve_command;

#endif
