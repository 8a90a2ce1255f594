import * as Schema from "effect/Schema"
import { unwrapped } from "./knownErrors/carried.ts"

const TypeId = "~effect-bulkhead/Rejection" as const

export interface Tagged {
  readonly _tag: string
}

/** The fields of every rejection. */
export const rejectionFields = <Reason extends Schema.Top>(reason: Reason): {
  readonly compartment: Schema.String
  readonly reason: Reason
  readonly retryAfter: Schema.optionalKey<Schema.DurationFromMillis>
} => ({ compartment: Schema.String, reason, retryAfter: Schema.optionalKey(Schema.DurationFromMillis) })

/** The tags of a union of reasons. */
export const tagsOf = <Tag extends string>(
  reasons: { readonly members: ReadonlyArray<{ readonly Type: { readonly _tag: Tag } }> }
): ReadonlyArray<Tag> =>
  reasons.members.map((member) => (member as unknown as Schema.TaggedStruct<Tag, {}>).fields._tag.schema.literal)

/** Makes the instances of an error class rejections. Call it from the class's static block. */
export const markAsRejection = (type: { readonly prototype: Error }): void => {
  Object.defineProperties(type.prototype, {
    [TypeId]: { value: TypeId },
    // The message is made only when it is read, so it is not among the fields that a JSON log would show.
    toJSON: {
      value(this: Error) {
        return Object.assign({ message: this.message }, this)
      }
    }
  })
}

export const isBareRejection = (u: unknown): boolean => typeof u === "object" && u !== null && TypeId in u

/** Also true of a client's error that stands for a rejection. Read its fields from `unwrapped(u)`. */
export const isRejection = (u: unknown): boolean => isBareRejection(unwrapped(u))
