#pragma once

#include <string>
#include <vector>

#include "stretto/data/loader.h"
#include "stretto/nn/model.h"

// A label is an index into a list of classes. Wherever two lists meet, they are matched by name.
namespace stretto::tasks {

using ClassNames = std::vector<std::string>;

struct ClassList {
  std::string owner;  ///< For messages, such as "the weights".
  ClassNames names;
};

/// If the training data have only classes that are `known`, returns a loader whose labels follow
/// their order. Otherwise the data's classes become the known ones.
data::LoaderPtr adopt_training_classes(const nn::Model& model, const data::LoaderPtr& loader,
                                       ClassNames& known);

/// A loader of `owner`'s data whose labels follow `known`. Any other class is a UsageError.
data::LoaderPtr with_known_classes(const nn::Model& model, const data::LoaderPtr& loader,
                                   const std::string& owner, const ClassList& known);

/// Throws a UsageError that lists the differences.
[[noreturn]] void refuse_classes(const ClassList& a, const ClassList& b);

/// For weights that are about to be trained on `dataset`. If their head is for other classes, the
/// model's own takes its place, with the saved rows of the classes that both have. `saved_classes`
/// are then cleared.
void fit_head(const nn::Model& model, const data::Dataset& dataset, ClassNames& saved_classes,
              StateDict& weights);

}  // namespace stretto::tasks
