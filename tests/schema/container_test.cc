#include "schema/container.h"

#include <fcntl.h>
#include <xxhash.h>

#include <cstring>
#include <filesystem>
#include <string>

#include "gtest/gtest.h"
#include "schema/base/descriptor.h"
#include "schema/base/status.h"
#include "schema/cpu_features.h"
#include "schema/header.h"
#include "schema/manifest_codec.h"
#include "schema/verifier.h"
#include "tests/schema/sample.h"
#include "tests/schema/scratch_file.h"

namespace hvm::schema {
namespace {

std::span<const std::byte> Bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

Manifest SampleManifest() { return {"producer", {SampleProgram()}}; }

absl::Status WriteSample(const std::string& path, const Manifest& manifest = SampleManifest()) {
  HVM_ASSIGN_OR_RETURN(ContainerWriter writer, ContainerWriter::Create(path));
  HVM_RETURN_IF_ERROR(writer.AddCompressed(std::string(10000, 'c')).status());
  HVM_RETURN_IF_ERROR(writer.AddCompressed("").status());
  HVM_RETURN_IF_ERROR(writer.AddMapped(Bytes("8 bytes!")).status());
  HVM_RETURN_IF_ERROR(writer.AddCompressed("graph").status());
  return std::move(writer).Finish(manifest);
}

absl::Status ReadAll(const std::string& path) {
  HVM_ASSIGN_OR_RETURN(const Container container, Container::Open(path));
  for (SegmentId id = 0; id < std::ssize(container.segments()); ++id) {
    HVM_RETURN_IF_ERROR(container.Read(id).status());
  }
  return absl::OkStatus();
}

class ContainerTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(WriteSample(file_.path()), absl::OkStatus()); }

  std::string ComplaintAbout(const std::string& bytes) {
    file_.Write(bytes);
    return ReadAll(file_.path()).ToString();
  }

  ScratchFile file_;
};

TEST_F(ContainerTest, GivesBackWhatWasWritten) {
  const Container container = Container::Open(file_.path()).value();
  EXPECT_TRUE(container.manifest() == SampleManifest());
  EXPECT_EQ(container.Read(0).value(), std::string(10000, 'c'));
  EXPECT_LT(container.segments()[0].stored_bytes, 100);
  EXPECT_EQ(container.Read(1).value(), "");
  EXPECT_EQ(container.Read(2).value(), "8 bytes!");
  EXPECT_EQ(container.segments()[2].offset % kWeightAlignment, 0);
  EXPECT_FALSE(container.Read(4).ok());
  EXPECT_FALSE(container.Read(kNoSegment).ok());
}

TEST_F(ContainerTest, StreamsASegmentInPiecesAndChecksTheWhole) {
  const Container container = Container::Open(file_.path()).value();
  std::vector<std::byte> buffer(3);
  std::string pieces;
  const auto gather = [&](std::span<const std::byte> piece) {
    pieces.append(reinterpret_cast<const char*>(piece.data()), piece.size()) += '|';
    return absl::OkStatus();
  };
  EXPECT_EQ(container.Stream(2, buffer, gather), absl::OkStatus());
  EXPECT_EQ(pieces, "8 b|yte|s!|");
  file_.Write(std::string(container.file_bytes(), 'x'));
  EXPECT_TRUE(Mentions(container.Stream(2, buffer, gather).ToString(), "checksum of segment 2"));
  file_.Write("");
  EXPECT_TRUE(Mentions(container.Read(2).status().ToString(), "became shorter"));
}

TEST_F(ContainerTest, OnceDetachedItHasAllButTheWeights) {
  Container container = Container::Open(file_.path()).value();
  ASSERT_EQ(container.Detach(), absl::OkStatus());
  file_.Write("");
  EXPECT_EQ(container.Read(3).value(), "graph");
  EXPECT_FALSE(container.Read(2).ok());
}

TEST_F(ContainerTest, AReplacedFileKeepsItsMode) {
  for (const int mode : {0600, 0664, 0444}) {
    std::filesystem::permissions(file_.path(), std::filesystem::perms(mode));
    ASSERT_EQ(WriteSample(file_.path()), absl::OkStatus());
    EXPECT_EQ(std::filesystem::status(file_.path()).permissions(), std::filesystem::perms(mode));
  }
}

TEST_F(ContainerTest, WritesTheSameBytesEachTime) {
  const ScratchFile other;
  ASSERT_TRUE(WriteSample(other.path()).ok());
  EXPECT_EQ(other.Read(), file_.Read());
}

TEST_F(ContainerTest, StoresEqualSegmentsOnce) {
  ContainerWriter writer = ContainerWriter::Create(file_.path()).value();
  EXPECT_EQ(writer.AddMapped(Bytes("a")).value(), 0);
  EXPECT_EQ(writer.AddMapped(Bytes("b")).value(), 1);
  EXPECT_EQ(writer.AddMapped(Bytes("a")).value(), 0);
  EXPECT_EQ(writer.AddCompressed("a").value(), 2);
  EXPECT_EQ(writer.AddCompressed("a").value(), 2);
}

TEST_F(ContainerTest, AnUnfinishedWriterChangesNothing) {
  const std::string before = file_.Read();
  ASSERT_TRUE(ContainerWriter::Create(file_.path()).value().AddCompressed("new").ok());
  EXPECT_EQ(file_.Read(), before);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(file_.folder()), {}), 1);
}

TEST_F(ContainerTest, AWriterThatIsKilledNowWouldLeaveNothing) {
  const std::string folder = file_.folder();
  if (!Descriptor(open(folder.c_str(), O_TMPFILE | O_WRONLY, 0600)).valid()) {
    GTEST_SKIP() << "this file system has no unnamed files";
  }
  const ContainerWriter still_writing = ContainerWriter::Create(file_.path()).value();
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(ContainerTest, AnOpenFileSurvivesBeingReplaced) {
  const Container container = Container::Open(file_.path()).value();
  ASSERT_TRUE(ContainerWriter::Create(file_.path()).value().Finish({}).ok());
  EXPECT_EQ(container.Read(2).value(), "8 bytes!");
}

TEST_F(ContainerTest, NamesAPathThatCannotBeUsed) {
  const std::string absent = file_.folder() + "/absent/model.hvm";
  EXPECT_TRUE(Mentions(WriteSample(absent).ToString(), "cannot write " + absent + ": No such"));
  EXPECT_TRUE(Mentions(ReadAll(absent).ToString(), "cannot read " + absent + ": No such"));
  EXPECT_TRUE(Mentions(WriteSample(file_.folder()).ToString(), "it is a folder"));
  EXPECT_TRUE(Mentions(ReadAll(file_.folder()).ToString(), "it is a folder"));
}

TEST_F(ContainerTest, NoticesEveryTruncation) {
  const size_t whole = file_.Read().size();
  for (size_t size = whole - 1; size > 0; --size) {
    std::filesystem::resize_file(file_.path(), size);
    ASSERT_TRUE(Mentions(ReadAll(file_.path()).ToString(), "is truncated")) << size;
  }
  EXPECT_TRUE(Mentions(ComplaintAbout(""), "is empty"));
}

TEST_F(ContainerTest, NoticesEveryChangedByteThatIsNotPadding) {
  const std::string whole = file_.Read();
  Header header;
  std::memcpy(static_cast<void*>(&header), whole.data(), sizeof(header));
  std::vector<Segment> parts = Container::Open(file_.path()).value().segments();
  parts.push_back({0, sizeof(header)});
  parts.push_back({header.manifest_offset, header.manifest_bytes});
  for (const Segment& part : parts) {
    for (size_t at = part.offset; at < part.offset + part.stored_bytes; ++at) {
      std::string changed = whole;
      changed[at] ^= 0x10;
      ASSERT_TRUE(Mentions(ComplaintAbout(changed), "DATA_LOSS")) << at;
    }
  }
  EXPECT_TRUE(Mentions(ComplaintAbout(whole + "\n"), "where its header says"));
}

TEST_F(ContainerTest, SaysWhatAnotherKindOfFileIs) {
  std::string as_text = file_.Read();
  as_text.erase(as_text.find('\r'), 1);
  EXPECT_TRUE(Mentions(ComplaintAbout(as_text), "took it for text"));
  EXPECT_TRUE(Mentions(ComplaintAbout("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"));
  EXPECT_TRUE(Mentions(ComplaintAbout("\n<!DOCTYPE html>"), "HTML page"));
  EXPECT_TRUE(Mentions(ComplaintAbout("\x08\x07\x12\x07pytorch"), "ONNX model"));
  EXPECT_TRUE(Mentions(ComplaintAbout("\x1f\x8b\x08"), "unpack it"));
  EXPECT_TRUE(Mentions(ComplaintAbout("anything"), "is not an .hvm file"));
}

TEST_F(ContainerTest, RefusesALaterVersion) {
  Header header = {.version = kFormatVersion + 1};
  header.checksum = XXH3_64bits(&header, offsetof(Header, checksum));
  const std::string bytes(reinterpret_cast<const char*>(&header), sizeof(header));
  EXPECT_TRUE(
      Mentions(ComplaintAbout(bytes), "has format version 2, but this hidet-vm reads version 1"));
}

TEST_F(ContainerTest, DoesNotTakeALaterCompilersProgramForAMalformedOne) {
  Program later = SampleProgram();
  later.functions[0].code[0].opcode = static_cast<Opcode>(200);
  later.features = HostCpuFeatures();
  ASSERT_TRUE(WriteSample(file_.path(), {"later", {later, SampleProgram()}}).ok());
  EXPECT_TRUE(Mentions(ReadAll(file_.path()).ToString(), "has a malformed sm_90a program"));

  later.features = {"teleport"};
  ASSERT_TRUE(WriteSample(file_.path(), {"later", {later, SampleProgram()}}).ok());
  EXPECT_EQ(ReadAll(file_.path()), absl::OkStatus());
  EXPECT_TRUE(Mentions(CheckFeaturesAreKnown(later).ToString(), "'teleport' from a later"));
}

TEST_F(ContainerTest, RefusesASegmentThatExpandsPastTheLimit) {
  std::vector<Segment> segments = Container::Open(file_.path()).value().segments();
  segments[0].bytes = uint64_t{1} << 40;
  const std::vector<std::byte> manifest = EncodeManifest(SampleManifest(), segments);
  std::string bytes = file_.Read();
  Header header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  header.manifest_bytes = manifest.size();
  header.manifest_checksum = XXH3_64bits(manifest.data(), manifest.size());
  header.checksum = XXH3_64bits(&header, offsetof(Header, checksum));
  std::memcpy(bytes.data(), &header, sizeof(header));
  bytes.resize(header.manifest_offset);
  bytes.append(reinterpret_cast<const char*>(manifest.data()), manifest.size());
  EXPECT_TRUE(Mentions(ComplaintAbout(bytes),
                       "would expand to 1099511627776 bytes, but the limit is 1073741824"));
}

TEST_F(ContainerTest, RefusesMalformedPrograms) {
  const auto complaint = [&](void (*spoil)(Program&)) {
    Manifest manifest = SampleManifest();
    spoil(manifest.programs[0]);
    EXPECT_TRUE(WriteSample(file_.path(), manifest).ok());
    return ReadAll(file_.path()).ToString();
  };
  EXPECT_TRUE(Mentions(complaint([](Program& p) { p.messages.clear(); }), "message 0 is out"));
  EXPECT_TRUE(Mentions(complaint([](Program& p) { p.kernels[0].binary = 4; }), "no such segment"));
  EXPECT_TRUE(Mentions(complaint([](Program& p) { p.kernels[0].source = 4; }), "no such segment"));
  EXPECT_TRUE(Mentions(complaint([](Program& p) { p.graph = 4; }), "no such segment"));
  EXPECT_TRUE(
      Mentions(complaint([](Program& p) { p.weights[0].data = 0; }), "an uncompressed segment"));
  EXPECT_TRUE(Mentions(complaint([](Program& p) { p.weights[0].shape = {3}; }), "of 12 bytes"));
  ASSERT_TRUE(WriteSample(file_.path(), {}).ok());
  EXPECT_TRUE(Mentions(ReadAll(file_.path()).ToString(), "holds no program"));
}

}  // namespace
}  // namespace hvm::schema
