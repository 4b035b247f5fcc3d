#include "testing/http_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "core/text.h"
#include "testing/checks.h"

namespace stretto::testing {
namespace {

Request read_request(int client) {
  std::string text;
  const auto read_more = [&] {
    std::array<char, 4096> block{};
    const ssize_t count = recv(client, block.data(), block.size(), 0);
    if (count > 0) text.append(block.data(), count);
    return count > 0;
  };
  while (text.find("\r\n\r\n") == std::string::npos) {
    if (!read_more()) return {};
  }
  const size_t body = text.find("\r\n\r\n") + 4;
  const Request first{.head = text.substr(0, body)};
  constexpr std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";
  if (!first.header("Expect").empty()) send(client, go_on.data(), go_on.size(), MSG_NOSIGNAL);
  const double length = parse_number(first.header("Content-Length")).value_or(0);
  while (static_cast<double>(text.size() - body) < length) {
    if (!read_more()) return {};
  }
  const Strings words = split(text.substr(0, text.find('\r')), ' ');
  return {words.at(0),       words.at(1),           first.header("Authorization"),
          text.substr(body), first.header("Range"), first.head};
}

}  // namespace

HttpServer::HttpServer(std::function<Reply(const Request&)> answer)
    : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  REQUIRE((bind(socket_, generic, size) == 0 && listen(socket_, 16) == 0 &&
           getsockname(socket_, generic, &size) == 0));
  url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  thread_ = std::thread([this, answer = std::move(answer)] { serve(answer); });
}

void HttpServer::serve(const std::function<Reply(const Request&)>& answer) {
  std::vector<int> unanswered;
  for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0;) {
    const Request request = read_request(client);
    const Reply reply = request.method.empty() ? Reply{0} : answer(request);
    {
      const std::scoped_lock lock(mutex_);
      requests_.push_back(request);
    }
    if (reply.status == 0) {
      unanswered.push_back(client);
      continue;
    }
    const std::string text = "HTTP/1.1 " + std::to_string(reply.status) + " Status\r\n" +
                             reply.headers + "Connection: close\r\nContent-Length: " +
                             std::to_string(std::ssize(reply.body) + reply.missing_bytes) +
                             "\r\n\r\n" + reply.body;
    send(client, text.data(), text.size(), MSG_NOSIGNAL);
    close(client);
  }
  for (const int client : unanswered) close(client);
}

HttpServer::~HttpServer() {
  shutdown(socket_, SHUT_RDWR);
  thread_.join();
  close(socket_);
}

std::vector<Request> HttpServer::requests() const {
  const std::scoped_lock lock(mutex_);
  return requests_;
}

bool skips_for_want_of_curl() {
  constexpr bool skips = STRETTO_HAS_CURL == 0;
  if (skips) skip("this build has no libcurl");
  return skips;
}

}  // namespace stretto::testing
