#include "io/digests.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <memory>

#include "core/check.h"
#include "core/text.h"

namespace stretto::data {
namespace {

unsigned char* as_unsigned(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

}  // namespace

const std::vector<std::string>& hash_names() {
  static const std::vector<std::string> names{
      "xxh3_128", "xxh128",   "xxh3_64",  "xxh64",    "xxh32",   "sha1",
      "sha256",   "sha224",   "blake2b",  "sha512",   "sha384",  "md5",
      "blake2s",  "sha3_224", "sha3_256", "sha3_384", "sha3_512"};
  return names;
}

std::string hex_digest(const std::string& hash, std::string_view bytes) {
  if (std::ranges::count(hash_names(), hash) == 0)
    fail<UsageError>("unknown hash {}; {}", in_quotes(hash), suggestion(hash, hash_names()));
  if (hash == "xxh32") return fmt::format("{:08x}", XXH32(bytes.data(), bytes.size(), 0));
  if (hash == "xxh64") return fmt::format("{:016x}", XXH64(bytes.data(), bytes.size(), 0));
  if (hash == "xxh3_64") return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
  if (hash.starts_with("xxh")) {
    const XXH128_hash_t value = XXH3_128bits(bytes.data(), bytes.size());
    return fmt::format("{:016x}{:016x}", value.high64, value.low64);
  }
  std::string name = hash == "blake2b" ? "blake2b512" : hash == "blake2s" ? "blake2s256" : hash;
  std::ranges::replace(name, '_', '-');
  const EVP_MD* method = EVP_get_digestbyname(name.c_str());
  std::string digest(EVP_MAX_MD_SIZE, '\0');
  unsigned size = 0;
  require(method != nullptr && EVP_Digest(bytes.data(), bytes.size(), as_unsigned(digest), &size,
                                          method, nullptr) == 1,
          "OpenSSL cannot compute {}", hash);
  return hexadecimal(digest.substr(0, size));
}

std::string hmac(const char* hash, std::string_view key, std::string_view message) {
  std::string code(EVP_MAX_MD_SIZE, '\0');
  unsigned size = 0;
  require(HMAC(EVP_get_digestbyname(hash), key.data(), static_cast<int>(key.size()),
               reinterpret_cast<const unsigned char*>(message.data()), message.size(),
               as_unsigned(code), &size) != nullptr,
          "OpenSSL cannot compute an HMAC");
  return code.substr(0, size);
}

std::string rsa_signature(const std::string& key, std::string_view message) {
  const std::unique_ptr<BIO, int (*)(BIO*)> text(BIO_new_mem_buf(key.c_str(), -1), BIO_free);
  const auto no_passphrase = [](char*, int, int, void*) { return 0; };
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> pair(
      PEM_read_bio_PrivateKey(text.get(), nullptr, no_passphrase, nullptr), EVP_PKEY_free);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  if (!pair || EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, pair.get()) != 1)
    return "";
  std::string signature(EVP_PKEY_size(pair.get()), '\0');
  size_t size = signature.size();
  const int status =
      EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     reinterpret_cast<const unsigned char*>(message.data()), message.size());
  return status == 1 ? signature.substr(0, size) : "";
}

std::string base64_digest(const char* hash, std::string_view bytes) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), &size, EVP_get_digestbyname(hash), nullptr);
  return to_base64({reinterpret_cast<const char*>(digest.data()), size});
}

std::string to_base64(std::string_view bytes) {
  std::string text(bytes.size() / 3 * 4 + 5, '\0');
  text.resize(EVP_EncodeBlock(as_unsigned(text),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(as_unsigned(bytes), reinterpret_cast<const unsigned char*>(text.data()),
                      static_cast<int>(text.size()));
  return bytes.substr(0, std::max<int64_t>(0, size - std::ranges::count(text, '=')));
}

std::string hexadecimal(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

}  // namespace stretto::data
