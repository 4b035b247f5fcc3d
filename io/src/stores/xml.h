#pragma once

#include <pugixml.hpp>
#include <string>

#include "core/check.h"
#include "core/text.h"
#include "io/http.h"

namespace stretto::data {

/// Empty, if the reply is no XML.
inline pugi::xml_document xml_in(const HttpReply& reply) {
  pugi::xml_document document;
  const std::string_view text = trimmed(reply.body);
  document.load_buffer(text.data(), text.size());
  return document;
}

/// A reply that must be XML with that root.
inline pugi::xml_document xml_of(const HttpReply& reply, const char* root, const std::string& uri) {
  pugi::xml_document document = xml_in(reply);
  require<UsageError>(!document.child(root).empty(),
                      "{}: the answer is no {}; is the endpoint right?", uri, root);
  return document;
}

/// Such as "NoSuchKey". The rest of an error may repeat the request, secrets and all.
inline std::string error_code_in(const HttpReply& reply) {
  return on_one_line(std::string(xml_in(reply).child("Error").child_value("Code")).substr(0, 64));
}

}  // namespace stretto::data
