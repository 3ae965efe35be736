// An HLA federate that shares no code with Madake, and encodes with its RTI's own helpers.
//
//     rpr_federate DESIGNATOR FOM X Y Z VX VY VZ
//
// It creates the federation "Drill", has one aircraft at that geocentric location and velocity, and prints a
// line of JSON for each update that it receives.

#include <RTI/NullFederateAmbassador.h>
#include <RTI/RTI1516.h>
#include <RTI/encoding/BasicDataElements.h>
#include <RTI/encoding/HLAfixedArray.h>
#include <RTI/encoding/HLAfixedRecord.h>
#include <cstdio>
#include <cstring>

using namespace rti1516e;

enum { STATIC = 1, FPW = 2, RVW = 4 };

template <class Number> HLAfixedRecord vector3(double x = 0, double y = 0, double z = 0) {
    HLAfixedRecord record;
    for (double number : {x, y, z}) record.appendElement(Number(number));
    return record;
}

// OpenRTI's HLAvariantRecord is empty. A fixed record of the discriminant and one variant has the same layout.
HLAfixedRecord spatial(Octet algorithm, const double *numbers) {
    HLAfixedRecord variant;
    variant.appendElement(vector3<HLAfloat64BE>(numbers[0], numbers[1], numbers[2]));
    variant.appendElement(HLAoctet());
    variant.appendElement(vector3<HLAfloat32BE>());
    const int rates = algorithm == RVW ? 3 : algorithm == FPW ? 1 : 0;
    for (int rate = 0; rate < rates; ++rate) variant.appendElement(vector3<HLAfloat32BE>(numbers[3], numbers[4], numbers[5]));
    HLAfixedRecord record;
    record.appendElement(HLAoctet(algorithm));
    record.appendElement(variant);
    return record;
}

HLAfixedRecord marking(const char (&text)[12]) {
    HLAfixedArray letters(HLAoctet(), 11);
    for (size_t index = 0; index < 11; ++index) letters.set(index, HLAoctet(text[index]));
    HLAfixedRecord record;
    record.appendElement(HLAoctet(1));
    record.appendElement(letters);
    return record;
}

template <class Number> void print_vector(const char *name, const DataElement &element) {
    const auto &record = dynamic_cast<const HLAfixedRecord &>(element);
    const auto at = [&](size_t index) { return double(dynamic_cast<const Number &>(record.get(index)).get()); };
    printf(",\"%s\":[%.6f,%.6f,%.6f]", name, at(0), at(1), at(2));
}

struct Listener : NullFederateAmbassador {
    AttributeHandle spatial_handle, marking_handle;
    bool is_asked = false;

    void provideAttributeValueUpdate(ObjectInstanceHandle, const AttributeHandleSet &, const VariableLengthData &) noexcept override {
        is_asked = true;
    }

    void reflectAttributeValues(ObjectInstanceHandle, const AttributeHandleValueMap &values, const VariableLengthData &,
                                OrderType, TransportationType, SupplementalReflectInfo) noexcept override {
        printf("{\"event\":\"update\"");
        if (values.count(marking_handle)) {
            char text[12] = {};
            HLAfixedRecord record = marking(text);
            record.decode(values.at(marking_handle));
            const auto &letters = dynamic_cast<const HLAfixedArray &>(record.get(1));
            for (size_t index = 0; index < 11; ++index) text[index] = dynamic_cast<const HLAoctet &>(letters.get(index)).get();
            printf(",\"marking\":\"%s\"", text);
        }
        const double zeros[6] = {};
        const int algorithm = *static_cast<const Octet *>(values.at(spatial_handle).data());
        HLAfixedRecord decoded = spatial(algorithm, zeros);
        decoded.decode(values.at(spatial_handle));
        const auto &record = dynamic_cast<const HLAfixedRecord &>(decoded.get(1));
        printf(",\"algorithm\":%d", algorithm);
        print_vector<HLAfloat64BE>("location", record.get(0));
        if (algorithm != STATIC) print_vector<HLAfloat32BE>("velocity", record.get(3));
        puts("}");
        fflush(stdout);
    }
};

int main(int, char **arguments) {
    const auto wide = [](const char *text) { return std::wstring(text, text + strlen(text)); };
    double numbers[6];
    for (int index = 0; index < 6; ++index) numbers[index] = atof(arguments[3 + index]);

    Listener listener;
    const auto rti = RTIambassadorFactory().createRTIambassador();
    rti->connect(listener, HLA_EVOKED, wide(arguments[1]));
    try {
        rti->createFederationExecution(L"Drill", wide(arguments[2]));
    } catch (const FederationExecutionAlreadyExists &) {
    }
    rti->joinFederationExecution(L"test", L"Drill");
    const auto entity = rti->getObjectClassHandle(L"HLAobjectRoot.BaseEntity.PhysicalEntity");
    const auto aircraft = rti->getObjectClassHandle(L"HLAobjectRoot.BaseEntity.PhysicalEntity.Platform.Aircraft");
    listener.spatial_handle = rti->getAttributeHandle(entity, L"Spatial");
    listener.marking_handle = rti->getAttributeHandle(entity, L"Marking");
    const AttributeHandleSet attributes{listener.spatial_handle, listener.marking_handle};
    rti->subscribeObjectClassAttributes(entity, attributes);
    rti->publishObjectClassAttributes(aircraft, attributes);
    const auto instance = rti->registerObjectInstance(aircraft);
    puts("{\"event\":\"joined\"}");
    fflush(stdout);

    const char name[12] = "Eagle 1";
    const AttributeHandleValueMap values{{listener.spatial_handle, spatial(FPW, numbers).encode()}, {listener.marking_handle, marking(name).encode()}};
    for (;;) {
        rti->evokeMultipleCallbacks(0.01, 0.02);
        if (listener.is_asked) rti->updateAttributeValues(instance, values, VariableLengthData());
        listener.is_asked = false;
    }
}
