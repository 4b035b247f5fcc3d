#pragma once

#include "stretto/data/image_folder.h"
#include "stretto/data/text.h"

#pragma GCC visibility push(default)

namespace stretto::data {

/// Images whose names and labels are in a table, or in a folder's tables, which are read and split
/// as by `text_files`. A name is a path from the table's folder, or that of just one image below
/// it, with or without its extension. `images` gives the split's options and the classes.
DatasetPtr image_table(const std::filesystem::path& path, Split split, TextFileOptions table = {},
                       const ImageFolderOptions& images = {});

}  // namespace stretto::data

#pragma GCC visibility pop
