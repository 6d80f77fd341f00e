/* What train's own flags say, beside the recipe's plain fields. */
#ifndef CLI_TRAIN_OPTIONS_H
#define CLI_TRAIN_OPTIONS_H

#include "flags.h"

#include <lockstep/fit.h>

typedef struct train_settings {
    ls_optimizer_options optimizer;
    ls_fit_options fit;
    ls_folder_options folder;
    const char *subset_file;
    string_list class_weights, frozen, rates, decays, lora_targets;
} train_settings;

extern const flag_section train_sections[];

#endif
