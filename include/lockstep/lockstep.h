/* The whole public API. */
#ifndef LOCKSTEP_LOCKSTEP_H
#define LOCKSTEP_LOCKSTEP_H

#include <lockstep/base.h>
#include <lockstep/closeness.h>
#include <lockstep/context.h>
#include <lockstep/dataset.h>
#include <lockstep/entities.h>
#include <lockstep/fit.h>
#include <lockstep/generate.h>
#include <lockstep/graph.h>
#include <lockstep/hub.h>
#include <lockstep/image.h>
#include <lockstep/inspect.h>
#include <lockstep/language.h>
#include <lockstep/layout.h>
#include <lockstep/metrics.h>
#include <lockstep/model.h>
#include <lockstep/optimizer.h>
#include <lockstep/profile.h>
#include <lockstep/ranks.h>
#include <lockstep/recipe.h>
#include <lockstep/table.h>
#include <lockstep/tokenizer.h>
#include <lockstep/trainer.h>

#endif
