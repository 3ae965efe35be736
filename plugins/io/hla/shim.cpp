// Turns messages into calls of the IEEE 1516e C++ interface, and its callbacks and exceptions into messages.
// The types and their meaning are those of `plugins/io/federate/src/shim.rs`.

#include <RTI/NullFederateAmbassador.h>
#include <RTI/RTI1516.h>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>

namespace {

using namespace rti1516e;
using std::wstring;

enum class Kind : uint32_t {
    Identify, Connect, Create, Join, Publish, Subscribe, Register, Update, Delete, Request, Achieve, Evoke, Resign, Destroy,
    Identified, Registered, Discovered, Reflected, Removed, Provide, Announced, ConnectionLost, Exception,
};

template <class T> struct RawSlice {
    const T *data;
    size_t size;
    const T *begin() const { return data; }
    const T *end() const { return data + size; }
};
struct Item { RawSlice<wchar_t> name; RawSlice<uint8_t> value; };
struct Message { Kind kind; RawSlice<wchar_t> name; RawSlice<Item> items; RawSlice<uint8_t> tag; };
struct ReplySink { void *context; void (*receive)(void *, const Message *); };

wstring owned(RawSlice<wchar_t> text) { return wstring(text.begin(), text.end()); }
VariableLengthData owned(RawSlice<uint8_t> bytes) { return VariableLengthData(bytes.data, bytes.size); }
RawSlice<wchar_t> borrowed(const wstring &text) { return {text.data(), text.size()}; }
RawSlice<uint8_t> borrowed(const VariableLengthData &bytes) { return {static_cast<const uint8_t *>(bytes.data()), bytes.size()}; }

using Instance = ObjectInstanceHandle;
using Values = AttributeHandleValueMap;
using Tag = VariableLengthData;

class Federate : public NullFederateAmbassador {
  public:
    ~Federate() noexcept {
        try {
            if (rti) rti->disconnect();
        } catch (...) {
        }
    }

    void call(const Message &message, ReplySink caller) {
        sink = caller;
        guard([&] { dispatch(message); });
    }

  private:
    std::map<Instance, wstring> discovered;
    ReplySink sink{};
    std::unique_ptr<RTIambassador> rti;

    void dispatch(const Message &message) {
        const wstring name = owned(message.name);
        std::vector<wstring> names;
        for (const Item &item : message.items) names.push_back(owned(item.name));
        if (!rti) rti.reset(RTIambassadorFactory().createRTIambassador().release());

        switch (message.kind) {
        case Kind::Identify: return reply(Kind::Identified, rtiName());
        case Kind::Connect: return rti->connect(*this, HLA_EVOKED, name);
        case Kind::Create: return rti->createFederationExecution(name, names);
        case Kind::Join:
            rti->joinFederationExecution(L"Madake", name, names);
            return rti->setAutomaticResignDirective(CANCEL_THEN_DELETE_THEN_DIVEST);
        case Kind::Publish: {
            const auto type = rti->getObjectClassHandle(name);
            return rti->publishObjectClassAttributes(type, attributes(type, names));
        }
        case Kind::Subscribe: {
            const auto type = rti->getObjectClassHandle(name);
            return rti->subscribeObjectClassAttributes(type, attributes(type, names));
        }
        case Kind::Register: {
            const Instance instance = rti->registerObjectInstance(rti->getObjectClassHandle(name));
            return reply(Kind::Registered, rti->getObjectInstanceName(instance));
        }
        case Kind::Update: {
            const Instance instance = rti->getObjectInstanceHandle(name);
            const auto type = rti->getKnownObjectClassHandle(instance);
            Values values;
            for (const Item &item : message.items) values[rti->getAttributeHandle(type, owned(item.name))] = owned(item.value);
            return rti->updateAttributeValues(instance, values, owned(message.tag));
        }
        case Kind::Delete: return rti->deleteObjectInstance(rti->getObjectInstanceHandle(name), owned(message.tag));
        case Kind::Request: {
            const Instance instance = rti->getObjectInstanceHandle(name);
            const auto wanted = attributes(rti->getKnownObjectClassHandle(instance), names);
            return rti->requestAttributeValueUpdate(instance, wanted, owned(message.tag));
        }
        case Kind::Achieve: return rti->synchronizationPointAchieved(name);
        case Kind::Evoke: rti->evokeMultipleCallbacks(0.0, 0.02); return;
        case Kind::Resign: return rti->resignFederationExecution(CANCEL_THEN_DELETE_THEN_DIVEST);
        case Kind::Destroy: return rti->destroyFederationExecution(name);
        default: return;
        }
    }

    AttributeHandleSet attributes(ObjectClassHandle type, const std::vector<wstring> &names) {
        AttributeHandleSet handles;
        for (const wstring &name : names) handles.insert(rti->getAttributeHandle(type, name));
        return handles;
    }

    void reply(Kind kind, const wstring &name, const std::vector<Item> &items = {}, const Tag &tag = Tag()) {
        const Message message{kind, borrowed(name), {items.data(), items.size()}, borrowed(tag)};
        sink.receive(sink.context, &message);
    }

    void fail(const wstring &exception, const wstring &what) { reply(Kind::Exception, exception, {{borrowed(what), {}}}); }

#define CATCH(Type) catch (const Type &error) { fail(L"" #Type, error.what()); }

    // No exception may reach Rust, and none may leave a callback.
    template <class Work> void guard(Work work) noexcept {
        try {
            work();
        }
        CATCH(FederationExecutionAlreadyExists)
        CATCH(FederationExecutionDoesNotExist)
        CATCH(NameNotFound)
        CATCH(NotConnected)
        CATCH(ObjectInstanceNotKnown)
        CATCH(Exception)
        catch (const std::exception &error) { fail(L"std::exception", wstring(error.what(), error.what() + strlen(error.what()))); }
        catch (...) { fail(L"unknown", L"an unknown exception"); }
    }

    void discover(Instance instance, const wstring &name) {
        guard([&] { reply(Kind::Discovered, discovered[instance] = name); });
    }

    void reflect(Instance instance, const Values &values, const Tag &tag) {
        guard([&] {
            const auto type = rti->getKnownObjectClassHandle(instance);
            std::map<wstring, RawSlice<uint8_t>> named;
            for (const auto &value : values) named[rti->getAttributeName(type, value.first)] = borrowed(value.second);
            std::vector<Item> items;
            for (const auto &value : named) items.push_back({borrowed(value.first), value.second});
            reply(Kind::Reflected, discovered.at(instance), items, tag);
        });
    }

    void remove(Instance instance) {
        guard([&] {
            reply(Kind::Removed, discovered[instance]);
            discovered.erase(instance);
        });
    }

    void connectionLost(const wstring &why) noexcept override { guard([&] { reply(Kind::ConnectionLost, why); }); }
    void announceSynchronizationPoint(const wstring &label, const Tag &) noexcept override {
        guard([&] { reply(Kind::Announced, label); });
    }
    void provideAttributeValueUpdate(Instance instance, const AttributeHandleSet &, const Tag &) noexcept override {
        guard([&] { reply(Kind::Provide, rti->getObjectInstanceName(instance)); });
    }

    // Which overload is called depends on the RTI, and on whether the sender gave a time.
    void discoverObjectInstance(Instance instance, ObjectClassHandle, const wstring &name) noexcept override { discover(instance, name); }
    void discoverObjectInstance(Instance instance, ObjectClassHandle, const wstring &name, FederateHandle) noexcept override { discover(instance, name); }
    void reflectAttributeValues(Instance instance, const Values &values, const Tag &tag, OrderType, TransportationType,
                                SupplementalReflectInfo) noexcept override { reflect(instance, values, tag); }
    void reflectAttributeValues(Instance instance, const Values &values, const Tag &tag, OrderType, TransportationType,
                                const LogicalTime &, OrderType, SupplementalReflectInfo) noexcept override { reflect(instance, values, tag); }
    void reflectAttributeValues(Instance instance, const Values &values, const Tag &tag, OrderType, TransportationType,
                                const LogicalTime &, OrderType, MessageRetractionHandle, SupplementalReflectInfo) noexcept override { reflect(instance, values, tag); }
    void removeObjectInstance(Instance instance, const Tag &, OrderType, SupplementalRemoveInfo) noexcept override { remove(instance); }
    void removeObjectInstance(Instance instance, const Tag &, OrderType, const LogicalTime &, OrderType,
                              SupplementalRemoveInfo) noexcept override { remove(instance); }
    void removeObjectInstance(Instance instance, const Tag &, OrderType, const LogicalTime &, OrderType, MessageRetractionHandle,
                              SupplementalRemoveInfo) noexcept override { remove(instance); }
};

} // namespace

struct ShimFunctions {
    void *(*open)();
    void (*call)(void *, const Message *, ReplySink);
    void (*close)(void *);
};

extern "C" const ShimFunctions madake_shim = {
    []() noexcept -> void * { return new Federate; },
    [](void *federate, const Message *message, ReplySink sink) noexcept { static_cast<Federate *>(federate)->call(*message, sink); },
    [](void *federate) noexcept { delete static_cast<Federate *>(federate); },
};
